defaults:
  - /parts/local_only@_here_
  - _self_

name: fine_tune
base: entropy # or badge
