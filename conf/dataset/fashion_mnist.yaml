# @package _global_
dataset:
  name: fashion_mnist
  size: 28
  channels: 1
  usual_mean: [0.2860]
  usual_std: [0.3530]
augment:
  flip: true
