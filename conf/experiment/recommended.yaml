# @package _global_
# Where a federation with its own folders starts: a frozen ImageNet backbone, and frugal.
defaults:
  - override /dataset: folder
  - override /model: resnet18
  - override /strategy: frugal
  - override /query: logo

name: recommended
cycles: 3
rounds: 50
model:
  pretrained: true
  frozen: true
dataset:
  size: 128
  channels: 3
  mean: [0.485, 0.456, 0.406] # ImageNet's
  std: [0.229, 0.224, 0.225]
query:
  budget: 20
train:
  epochs: 6 # a head's batches cost next to nothing
