# @package _global_
defaults:
  - /parts/cbafed_paper
  - override /dataset: cifar10
  - override /partition: dirichlet
  - override /model: resnet18
  - override /query: none

name: cbafed_two_labelled-${strategy.name}
partition:
  labelled_sites: 2
