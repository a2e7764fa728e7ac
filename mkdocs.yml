# `make docs` builds the manual into site/. Its menu is the order of the README's links.
site_name: frugalfed
use_directory_urls: false
strict: true
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another host
hooks:
  - scripts/manual/site_layout.py
validation:
  anchors: warn
  unrecognized_links: warn
