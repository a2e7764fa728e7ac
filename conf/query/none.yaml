# @package _global_
cycles: 1
query:
  name: none
