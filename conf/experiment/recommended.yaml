# @package _global_
# A frozen ImageNet ResNet-18, and frugal. For medical images, experiment=medical is far better.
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
