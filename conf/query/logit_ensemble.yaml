defaults:
  - /parts/local_only@_here_
  - _self_

name: logit_ensemble
base: entropy # or badge
