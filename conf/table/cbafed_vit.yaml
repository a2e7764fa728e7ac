title: A pretrained ViT-Tiny
source: Li, Li and Wang (2023)
seeds: [1]
columns:
  SVHN: {overrides: experiment=cbafed_vit, figures: [accuracy]}
rows:
  Upper bound:
    overrides: strategy=fedavg partition.labelled_share=1
    published:
      SVHN: [96.81]
  Lower bound:
    overrides: strategy=fedavg
    published:
      SVHN: [81.68]
  FedAvg+:
    overrides: strategy=fedavg_plus
    published:
      SVHN: [88.93]
  FedIRM:
    overrides: strategy=fedirm
    published:
      SVHN: [79.44]
  Fed-Consist:
    overrides: strategy=fed_consist
    published:
      SVHN: [85.91]
  Fed-Consist+:
    overrides: strategy=fed_consist_plus
    published:
      SVHN: [93.21]
  RSCFed:
    overrides: strategy=rscfed
    published:
      SVHN: [89.43]
  CBAFed:
    overrides: strategy=cbafed
    published:
      SVHN: [95.09]
