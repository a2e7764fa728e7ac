# @package _global_
dataset:
  name: svhn
  size: 32
  channels: 3
  usual_mean: [0.4377, 0.4438, 0.4728]
  usual_std: [0.1980, 0.2010, 0.1970]
augment:
  flip: true
