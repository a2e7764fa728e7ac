# @package _global_
defaults:
  - /parts/cbafed_paper
  - override /dataset: isic2018
  - override /partition: dirichlet
  - override /model: resnet18
  - override /query: none

name: cbafed_isic2018-${strategy.name}
dataset:
  size: 224
augment:
  resize: 240
train:
  batch_size: 12
