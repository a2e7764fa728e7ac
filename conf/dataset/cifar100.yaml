# @package _global_
dataset:
  name: cifar100
  size: 32
  channels: 3
  usual_mean: [0.5071, 0.4865, 0.4409]
  usual_std: [0.2673, 0.2564, 0.2762]
augment:
  flip: true
