# @package _global_
dataset:
  name: medmnist
  file: pathmnist
  size: 28
  channels: 3
augment:
  flip: true
