# @package strategy
warmup_epochs: 1
warmup_residual: global
