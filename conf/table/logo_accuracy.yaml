title: Accuracy as labels are added, 5% per cycle; G is the global selector, and L the local-only one
source: Kim, Bae, Song and Yun (2023)
seeds: [1, 2, 3, 4]
columns:
  CIFAR-10: {overrides: experiment=logo_cifar10, figures: [last_rounds@4, last_rounds@8, last_rounds@12, last_rounds@16]}
  SVHN: {overrides: experiment=logo_svhn, figures: [last_rounds@4, last_rounds@6, last_rounds@8, last_rounds@10]}
  PathMNIST: {overrides: experiment=logo_pathmnist, figures: [last_rounds@4, last_rounds@6, last_rounds@8, last_rounds@10]}
  DermaMNIST: {overrides: experiment=logo_dermamnist, figures: [last_rounds@4, last_rounds@6, last_rounds@8, last_rounds@10]}
rows:
  Random:
    overrides: query=random
    published:
      CIFAR-10: [64.19, 69.07, 71.63, 72.81]
      SVHN: [80.90, 83.07, 84.22, 84.77]
      PathMNIST: [68.41, 72.70, 73.76, 75.49]
      DermaMNIST: [71.70, 72.57, 72.66, 72.86]
  Entropy G:
    overrides: query=entropy query.selector=global
    published:
      CIFAR-10: [64.02, 69.12, 71.87, 73.33]
      SVHN: [82.08, 84.61, 85.88, 86.31]
      PathMNIST: [71.54, 74.39, 75.91, 76.65]
      DermaMNIST: [72.49, 72.63, 73.02, 73.20]
  Entropy L:
    overrides: query=entropy query.selector=local
    published:
      CIFAR-10: [66.29, 71.45, 73.51, 74.02]
      SVHN: [82.09, 84.58, 85.69, 86.18]
      PathMNIST: [76.52, 78.29, 78.71, 79.10]
      DermaMNIST: [71.38, 72.04, 72.22, 72.65]
  CoreSet G:
    overrides: query=coreset query.selector=global
    published:
      CIFAR-10: [64.66, 69.43, 71.75, 73.10]
      SVHN: [80.94, 82.74, 83.81, 84.46]
      PathMNIST: [74.84, 76.24, 76.85, 76.80]
      DermaMNIST: [72.02, 72.16, 72.34, 72.74]
  CoreSet L:
    overrides: query=coreset query.selector=local
    published:
      CIFAR-10: [64.06, 68.79, 71.49, 73.28]
      SVHN: [80.94, 82.92, 83.78, 84.48]
      PathMNIST: [72.53, 76.06, 76.28, 76.86]
      DermaMNIST: [71.13, 71.48, 72.15, 72.38]
  BADGE G:
    overrides: query=badge query.selector=global
    published:
      CIFAR-10: [65.12, 69.57, 72.11, 73.53]
      SVHN: [82.81, 84.82, 85.89, 86.20]
      PathMNIST: [72.21, 74.38, 75.53, 76.97]
      DermaMNIST: [72.59, 73.09, 73.23, 73.45]
  BADGE L:
    overrides: query=badge query.selector=local
    published:
      CIFAR-10: [66.32, 71.28, 73.41, 74.28]
      SVHN: [82.69, 84.67, 85.61, 86.10]
      PathMNIST: [76.48, 78.51, 78.42, 78.68]
      DermaMNIST: [71.35, 72.13, 72.25, 72.99]
  GCNAL G:
    overrides: query=gcnal query.selector=global
    published:
      CIFAR-10: [65.40, 70.05, 72.41, 73.42]
      SVHN: [82.05, 84.07, 85.09, 85.61]
      PathMNIST: [75.51, 77.79, 78.13, 78.81]
      DermaMNIST: [72.01, 72.60, 73.07, 73.17]
  GCNAL L:
    overrides: query=gcnal query.selector=local
    published:
      CIFAR-10: [65.62, 70.18, 72.36, 73.42]
      SVHN: [81.92, 83.58, 84.55, 85.10]
      PathMNIST: [74.85, 76.46, 77.18, 77.45]
      DermaMNIST: [71.95, 72.91, 72.91, 73.29]
  ALFA-Mix G:
    overrides: query=alfa_mix query.selector=global
    published:
      CIFAR-10: [65.45, 69.87, 72.24, 73.29]
      SVHN: [83.02, 84.99, 86.05, 86.33]
      PathMNIST: [73.34, 74.83, 76.31, 77.43]
      DermaMNIST: [72.39, 73.14, 73.27, 73.10]
  ALFA-Mix L:
    overrides: query=alfa_mix query.selector=local
    published:
      CIFAR-10: [64.14, 68.79, 71.03, 72.60]
      SVHN: [81.08, 82.55, 83.62, 84.33]
      PathMNIST: [71.10, 75.01, 75.81, 76.70]
      DermaMNIST: [71.51, 72.18, 72.94, 73.28]
  LoGo:
    overrides: query=logo
    published:
      CIFAR-10: [66.50, 71.70, 73.80, 74.49]
      SVHN: [83.46, 85.31, 86.02, 86.38]
      PathMNIST: [76.32, 78.72, 79.51, 79.58]
      DermaMNIST: [72.61, 73.18, 73.33, 73.77]
