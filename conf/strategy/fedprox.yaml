defaults:
  - fedavg
  - _self_

name: fedprox
mu: 0.01
