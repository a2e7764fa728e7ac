# @package _global_
dataset:
  name: digits
  size: 16 # enlarged from 8, so that every model fits
  channels: 1
  mean: [0.3]
  std: [0.3]
augment:
  padding: 1
