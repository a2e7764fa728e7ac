title: One labelled site in ten
source: Li, Li and Wang (2023)
seeds: [1]
columns:
  SVHN: {overrides: experiment=cbafed_svhn, figures: [accuracy, auc]}
  CIFAR-10: {overrides: experiment=cbafed_cifar10, figures: [accuracy, auc]}
  CIFAR-100: {overrides: experiment=cbafed_cifar100, figures: [accuracy, auc]}
  Fashion-MNIST: {overrides: experiment=cbafed_fashion_mnist, figures: [accuracy, auc]}
  ISIC: {overrides: experiment=cbafed_isic2018, figures: [accuracy, auc]}
rows:
  Upper bound:
    overrides: strategy=fedavg partition.labelled_share=1
    published:
      SVHN: [91.83, 99.39]
      CIFAR-10: [80.89, 98.16]
      CIFAR-100: [51.38, 96.70]
      Fashion-MNIST: [90.14, 99.41]
      ISIC: [81.32, 93.69]
  Lower bound:
    overrides: strategy=fedavg
    published:
      SVHN: [67.71, 94.21]
      CIFAR-10: [54.66, 89.90]
      CIFAR-100: [20.49, 81.18]
      Fashion-MNIST: [74.87, 95.48]
      ISIC: [65.13, 83.62]
  FedAvg+:
    overrides: strategy=fedavg_plus
    published:
      SVHN: [76.98, 97.01]
      CIFAR-10: [58.21, 91.61]
      CIFAR-100: [24.84, 84.88]
      Fashion-MNIST: [78.26, 97.32]
      ISIC: [66.69, 85.45]
  FedIRM:
    overrides: strategy=fedirm
    published:
      SVHN: [69.22, 94.79]
      CIFAR-10: [52.84, 89.38]
      CIFAR-100: [20.20, 83.17]
      Fashion-MNIST: [76.83, 95.55]
      ISIC: [64.85, 82.39]
  Fed-Consist:
    overrides: strategy=fed_consist
    published:
      SVHN: [70.56, 95.92]
      CIFAR-10: [54.23, 88.97]
      CIFAR-100: [21.81, 82.79]
      Fashion-MNIST: [76.57, 94.36]
      ISIC: [65.20, 82.13]
  Fed-Consist+:
    overrides: strategy=fed_consist_plus
    published:
      SVHN: [86.57, 97.14]
      CIFAR-10: [56.35, 89.75]
      CIFAR-100: [23.25, 81.27]
      Fashion-MNIST: [78.35, 95.62]
      ISIC: [65.50, 83.37]
  RSCFed:
    overrides: strategy=rscfed
    published:
      SVHN: [76.74, 96.32]
      CIFAR-10: [57.07, 90.76]
      CIFAR-100: [28.46, 85.02]
      Fashion-MNIST: [78.40, 95.96]
      ISIC: [67.21, 83.99]
  CBAFed:
    overrides: strategy=cbafed
    published:
      SVHN: [88.07, 98.85]
      CIFAR-10: [67.08, 93.87]
      CIFAR-100: [30.18, 85.23]
      Fashion-MNIST: [85.49, 98.48]
      ISIC: [68.29, 85.01]
