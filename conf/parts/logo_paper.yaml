# @package _global_
# What all of Kim, Bae, Song and Yun (2023) shares: 5% more labels in each cycle.
rounds: 100
eval_last: 5
partition:
  sites: 10
  alpha: 0.1
query:
  budget: 0.05
augment:
  padding: 0
  flip: true
train:
  epochs: 5
  batch_size: 64
  equal_batches: false
  lr: 0.01
  lr_drop_after: 0.76
  keep_momentum: false
  weight_decay: 1.0e-5
  clip_norm: null
