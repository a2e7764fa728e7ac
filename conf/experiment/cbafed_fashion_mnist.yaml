# @package _global_
defaults:
  - /parts/cbafed_paper
  - override /dataset: fashion_mnist
  - override /partition: dirichlet
  - override /model: resnet18
  - override /query: none

name: cbafed_fashion_mnist-${strategy.name}
augment:
  resize: 36
