# @package _global_
dataset:
  name: folder
train:
  unlabelled_lr: 0.002 # with a few dozen labels a site, the paper's 0.02 lets one class run away
