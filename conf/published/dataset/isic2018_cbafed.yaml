# @package _global_
strategy:
  tau_h: 0.9
  beta: 0.03 # as printed; the paper's plot suggests that 0.3 may be meant
  labelled_weight: 0.5
