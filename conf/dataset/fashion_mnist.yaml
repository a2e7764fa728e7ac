# @package _global_
dataset:
  name: fashion_mnist
  size: 28
  channels: 1
  mean: [0.2860]
  std: [0.3530]
augment:
  flip: true
