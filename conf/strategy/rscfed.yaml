# The values of the authors' code for SVHN and CIFAR-100.
defaults:
  - fedavg
  - _self_

name: rscfed
warmup_rounds: 100
groups: 3
group_size: 5
weight: 0.02 # of the consistency loss
teacher_decay: 0.999
unlabelled_lr: 0.021 # in place of train.unlabelled_lr
labelled_factor: 6
distance_scale: 100
distance_scale_unlabelled: 1.0e+4 # in a group with no labelled site
