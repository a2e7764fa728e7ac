defaults:
  - fedavg
  - _self_

name: fed_consist
warmup_rounds: 100
threshold: 0.9
labelled_weight: 0.5 # true labels' share of the average; null counts images
