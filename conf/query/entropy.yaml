defaults:
  - /parts/local_only@_here_
  - _self_

name: entropy
selector: global # or local
