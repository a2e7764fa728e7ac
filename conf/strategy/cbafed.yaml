# The thresholds are the paper's for SVHN.
defaults:
  - fedavg_plus
  - _self_

name: cbafed
warmup_rounds: 100
residual_keep_after_warmup: 0.5
tau: 0.84
tau_h: 0.9 # no threshold is higher
beta: 0.3 # a tail class has less than this times an equal share
fixed_threshold: null # one threshold in place of the class-balanced ones
scaled_shares: true
second_choices: null # null is on, unless there are only two classes
labelled_weight: null # true labels' share of the average; null counts images
