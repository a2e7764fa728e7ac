# @package _global_
dataset:
  name: cifar10
  size: 32
  channels: 3
  usual_mean: [0.4914, 0.4822, 0.4465]
  usual_std: [0.2470, 0.2435, 0.2616]
augment:
  flip: true
