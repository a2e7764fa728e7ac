title: Other ways to use both models, 5% of the labels per cycle
source: Kim, Bae, Song and Yun (2023)
seeds: [1, 2, 3, 4]
columns:
  CIFAR-10: {overrides: experiment=logo_cifar10, figures: [last_rounds@4, last_rounds@8, last_rounds@12, last_rounds@16]}
  SVHN: {overrides: experiment=logo_svhn, figures: [last_rounds@4, last_rounds@6, last_rounds@8]}
rows:
  Logit Entropy:
    overrides: query=logit_ensemble query.base=entropy
    published:
      CIFAR-10: [64.53, 70.36, 73.02, 74.28]
      SVHN: [81.81, 84.64, 85.87]
  Logit BADGE:
    overrides: query=logit_ensemble query.base=badge
    published:
      CIFAR-10: [65.55, 70.31, 72.83, 73.97]
      SVHN: [82.77, 84.76, 85.90]
  Rank Entropy:
    overrides: query=rank_ensemble query.base=entropy
    published:
      CIFAR-10: [65.90, 70.92, 73.34, 74.20]
      SVHN: [82.15, 84.38, 85.64]
  Rank BADGE:
    overrides: query=rank_ensemble query.base=badge
    published:
      CIFAR-10: [66.21, 70.98, 73.15, 74.01]
      SVHN: [83.02, 85.05, 85.86]
  Fine-tune Entropy:
    overrides: query=fine_tune query.base=entropy
    published:
      CIFAR-10: [65.10, 70.75, 73.21, 74.23]
      SVHN: [82.53, 85.05, 86.01]
  Fine-tune BADGE:
    overrides: query=fine_tune query.base=badge
    published:
      CIFAR-10: [65.82, 70.95, 72.94, 74.12]
      SVHN: [82.59, 84.89, 85.82]
  LoGo:
    overrides: query=logo
    published:
      CIFAR-10: [66.50, 71.70, 73.80, 74.49]
      SVHN: [83.46, 85.31, 86.02]
