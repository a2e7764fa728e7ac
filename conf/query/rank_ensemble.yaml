defaults:
  - /parts/local_only@_here_
  - _self_

name: rank_ensemble
base: entropy # or badge
