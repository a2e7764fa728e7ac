# @package _global_
defaults:
  - /parts/logo_paper
  - override /dataset: dermamnist
  - override /partition: dirichlet_equal
  - override /model: cnn4
  - override /strategy: fedavg
  - override /query: logo

name: logo_dermamnist-${query.name}
cycles: 12
