defaults:
  - /parts/local_only@_here_
  - _self_

name: fairfal
distance: published # or variant
global_above: 0.75
per_class: true
diverse: true # within each class, so it needs per_class
