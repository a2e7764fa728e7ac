defaults:
  - fedavg
  - _self_

name: fed_consist_plus
warmup_rounds: 100
threshold: 0.9
labelled_weight: null # true labels' share of the average; null counts images
