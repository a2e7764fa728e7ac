# @package _global_
# CBAFed with LoGo on the encoders of experiment=medical, tuned on validation images.
defaults:
  - medical
  - override /strategy: cbafed
  - override /query: logo

name: medical_cbafed
private_form: null
rounds: 20
strategy:
  warmup_rounds: 60
  residual_keep: 0.2 # at the paper's 0.8, a head on a hundred labels hardly moves
  labelled_weight: 0.7 # by their number, pseudo-labels would drown the labels
train:
  epochs: 1
  lr: 0.03
  unlabelled_lr: 0.005
  lr_drop_after: 0.2
