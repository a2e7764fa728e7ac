defaults:
  - /parts/local_only@_here_
  - _self_

name: least_confidence
selector: global # or local
