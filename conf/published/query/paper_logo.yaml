# @package _global_
query:
  local_only:
    lr_drop_unit: epochs
