# @package _global_
# Ten sites that mostly hold a few classes each, from 240 labels to 960. LoGo's optimiser.
defaults:
  - override /dataset: fashion_mnist
  - override /partition: dirichlet_equal
  - override /model: cnn3
  - override /strategy: fedavg
  - override /query: logo

name: small_active-${strategy.name}-${query.name}
cycles: 4
rounds: 100
dataset:
  train_images: 12000
partition:
  sites: 10
  alpha: 0.1
query:
  budget: 24
train:
  epochs: 2
  lr: 0.02
  lr_drop_after: 0.75
  keep_momentum: false
  weight_decay: 1.0e-5
  clip_norm: null
