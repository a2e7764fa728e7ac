defaults:
  - /parts/local_only@_here_
  - _self_

name: badge
selector: global # or local
