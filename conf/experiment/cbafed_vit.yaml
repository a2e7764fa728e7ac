# @package _global_
defaults:
  - /parts/cbafed_paper
  - override /dataset: svhn
  - override /partition: dirichlet
  - override /model: vit_tiny
  - override /query: none

name: cbafed_vit-${strategy.name}
rounds: 100
model:
  pretrained: true
strategy:
  warmup_rounds: 100
train:
  lr: 0.005
  unlabelled_lr: 0.001
