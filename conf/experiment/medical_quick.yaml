# @package _global_
# experiment=medical on DINOv2 alone, whose features take two thirds of the time.
defaults:
  - medical

name: medical_quick
model:
  beside: null
