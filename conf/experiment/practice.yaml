# @package _global_
# For the sites of `frugalfed practice init`: a small network that trains in seconds.
defaults:
  - override /dataset: folder
  - override /model: cnn3
  - override /strategy: frugal
  - override /query: margin

name: practice
cycles: 2
rounds: 20
dataset:
  size: 16
  channels: 1
augment:
  padding: 1
query:
  budget: 20
  hold_out: 0.5
train:
  epochs: 1
