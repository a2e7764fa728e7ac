# @package _global_
defaults:
  - /parts/cbafed_paper
  - override /dataset: svhn
  - override /partition: dirichlet
  - override /model: resnet18
  - override /query: none

name: cbafed_svhn-${strategy.name}
