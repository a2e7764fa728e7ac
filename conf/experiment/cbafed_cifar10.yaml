# @package _global_
defaults:
  - /parts/cbafed_paper
  - override /dataset: cifar10
  - override /partition: dirichlet
  - override /model: resnet18
  - override /query: none

name: cbafed_cifar10-${strategy.name}
