# @package _global_
# One labelled site in ten. Every strategy gets 200 + 20 * 5 labelled epochs.
defaults:
  - override /dataset: fashion_mnist
  - override /partition: dirichlet
  - override /model: cnn3
  - override /strategy: cbafed
  - override /query: none

name: small_semi-${strategy.name}-${query.name}
rounds: 20
dataset:
  train_images: 12000
partition:
  sites: 10
  alpha: 0.8
  labelled_sites: 1
strategy:
  warmup_rounds: 200
  warmup_epochs: 1
train:
  epochs: 5
  lr: 0.03
  unlabelled_lr: 0.02
  keep_momentum: true
  weight_decay: 5.0e-4
  clip_norm: 5
