title: A tenth of the labels at every site
source: Li, Li and Wang (2023)
seeds: [1]
columns:
  CIFAR-10: {overrides: experiment=cbafed_partly_labelled, figures: [accuracy]}
rows:
  Upper bound:
    overrides: strategy=fedavg partition.labelled_share=1
    published:
      CIFAR-10: [80.89]
  Lower bound:
    overrides: strategy=fedavg
    published:
      CIFAR-10: [52.83]
  FedAvg+:
    overrides: strategy=fedavg_plus
    published:
      CIFAR-10: [60.55]
  Fed-Consist:
    overrides: strategy=fed_consist
    published:
      CIFAR-10: [59.75]
  RSCFed:
    overrides: strategy=rscfed
    published:
      CIFAR-10: [63.14]
  CBAFed:
    overrides: strategy=cbafed
    published:
      CIFAR-10: [64.82]
