defaults:
  - /parts/local_only@_here_
  - _self_

name: margin
selector: global # or local
