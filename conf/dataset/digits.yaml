# @package _global_
dataset:
  name: digits
  size: 16 # enlarged from 8, so that every model fits
  channels: 1
  usual_mean: [0.3]
  usual_std: [0.3]
augment:
  padding: 1
train:
  epochs: 2
  batch_size: 32
  unlabelled_lr: 0.002 # on sites this small, the paper's 0.02 can let one class run away
