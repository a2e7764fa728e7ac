defaults:
  - fedavg
  - _self_

name: fixmatch
warmup_rounds: 100
threshold: 0.95
labelled_weight: 0.5 # true labels' share of the average; null counts images
