defaults:
  - /parts/local_only@_here_
  - _self_

name: coreset
selector: global # or local
