# @package _global_
# The workload of `make bench`. For its second half add: model=resnet18 dataset.size=32 dataset.channels=3
defaults:
  - override /dataset: fashion_mnist
  - override /partition: equal
  - override /model: cnn4
  - override /strategy: fedavg
  - override /query: none

name: throughput-${model.name}
rounds: 10
dataset:
  train_images: 6400
augment:
  flip: false
partition:
  sites: 10
  labelled_share: 1
train:
  epochs: 1
  lr: 0.01
  keep_momentum: false
  weight_decay: 1.0e-5
  clip_norm: null
