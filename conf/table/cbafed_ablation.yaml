title: CBAFed's parts, added one at a time
source: Li, Li and Wang (2023)
seeds: [1]
columns:
  Fashion-MNIST: {overrides: experiment=cbafed_fashion_mnist, figures: [accuracy]}
rows:
  Fixed set:
    overrides: strategy.local_residual=false strategy.global_residual=false strategy.second_choices=false strategy.fixed_threshold=0.9
    published:
      Fashion-MNIST: [79.99]
  Thresholds:
    overrides: strategy.local_residual=false strategy.global_residual=false strategy.second_choices=false
    published:
      Fashion-MNIST: [80.87]
  Second choices:
    overrides: strategy.local_residual=false strategy.global_residual=false
    published:
      Fashion-MNIST: [84.37]
  Residuals:
    overrides: strategy=cbafed
    published:
      Fashion-MNIST: [85.49]
