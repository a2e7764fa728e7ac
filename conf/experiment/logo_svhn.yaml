# @package _global_
defaults:
  - /parts/logo_paper
  - override /dataset: svhn
  - override /partition: dirichlet_equal
  - override /model: cnn4
  - override /strategy: fedavg
  - override /query: logo

name: logo_svhn-${query.name}
cycles: 12
