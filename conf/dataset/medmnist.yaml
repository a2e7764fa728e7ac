# @package _global_
dataset:
  name: medmnist
  file: null # such as bloodmnist or bloodmnist_64
  size: 28
  channels: 3
augment:
  flip: true
