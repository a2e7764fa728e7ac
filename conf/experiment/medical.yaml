# @package _global_
# Where a federation with its own images starts. docs/medical.md has the reasons.
defaults:
  - override /dataset: folder
  - override /model: encoder
  - override /strategy: ridge
  - override /query: variance

name: medical
private_form: medical
cycles: 3
rounds: 4 # one on the labels, and three with pseudo-labels
model:
  pretrained: true
  frozen: true
  beside: auto
  feature_precision: auto
query:
  budget: 20
  hold_out: 0.25
  pool: 1000
