# @package _global_
defaults:
  - /parts/cbafed_paper
  - override /dataset: cifar100
  - override /partition: dirichlet
  - override /model: resnet18
  - override /query: none

name: cbafed_cifar100-${strategy.name}
rounds: 1000
strategy:
  warmup_rounds: 1000
