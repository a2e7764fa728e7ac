# @package strategy
warmup_epochs: 11
warmup_residual: global
