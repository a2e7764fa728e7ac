defaults:
  - /parts/local_only@_here_
  - _self_

name: alfa_mix
selector: global # or local
