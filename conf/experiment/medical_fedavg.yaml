# @package _global_
# FedAvg with LoGo on the encoders of experiment=medical, tuned on validation images.
defaults:
  - medical
  - override /strategy: fedavg
  - override /query: logo

name: medical_fedavg
private_form: null
rounds: 150
train:
  epochs: 1
  lr: 0.03
  lr_drop_after: 0.7
