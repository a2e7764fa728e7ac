# @package _global_
strategy:
  local_anchor: first_epoch
