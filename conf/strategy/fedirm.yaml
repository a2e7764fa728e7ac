defaults:
  - fedavg
  - _self_

name: fedirm
warmup_rounds: 100
weight: 15 # of the unlabelled loss, at the end of its ramp
ramp_rounds: 30
teacher_decay: 0.99
labelled_weight: 0.5 # true labels' share of the average; null counts images
