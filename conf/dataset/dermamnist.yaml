# @package _global_
dataset:
  name: medmnist
  file: dermamnist
  size: 28
  channels: 3
augment:
  flip: true
