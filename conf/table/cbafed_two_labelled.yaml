title: Two labelled sites in ten
source: Li, Li and Wang (2023)
seeds: [1]
columns:
  CIFAR-10: {overrides: experiment=cbafed_two_labelled, figures: [accuracy]}
rows:
  Upper bound:
    overrides: strategy=fedavg partition.labelled_share=1
    published:
      CIFAR-10: [80.89]
  Lower bound:
    overrides: strategy=fedavg
    published:
      CIFAR-10: [61.85]
  FedAvg+:
    overrides: strategy=fedavg_plus
    published:
      CIFAR-10: [66.55]
  FedIRM:
    overrides: strategy=fedirm
    published:
      CIFAR-10: [62.62]
  Fed-Consist:
    overrides: strategy=fed_consist
    published:
      CIFAR-10: [61.67]
  Fed-Consist+:
    overrides: strategy=fed_consist_plus
    published:
      CIFAR-10: [68.04]
  RSCFed:
    overrides: strategy=rscfed
    published:
      CIFAR-10: [64.25]
  CBAFed:
    overrides: strategy=cbafed
    published:
      CIFAR-10: [72.01]
