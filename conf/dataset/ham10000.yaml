# @package _global_
dataset:
  name: ham10000
  size: 224
  channels: 3
  usual_mean: [0.7630, 0.5456, 0.5700]
  usual_std: [0.1409, 0.1526, 0.1700]
augment:
  flip: true
