# @package _global_
# The papers' text, where our default follows their code. See also published/query/.
train:
  keep_momentum: false
  clip_norm: null
