# @package _global_
strategy:
  tau_h: 0.95
  beta: 0.7
