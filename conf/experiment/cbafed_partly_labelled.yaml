# @package _global_
defaults:
  - /parts/cbafed_paper
  - override /dataset: cifar10
  - override /partition: dirichlet
  - override /model: resnet18
  - override /query: none

name: cbafed_partly_labelled-${strategy.name}
partition:
  labelled_sites: 0
  labelled_share: 0.1
epochs_of: {cbafed: 6, fedavg_plus: 6}
