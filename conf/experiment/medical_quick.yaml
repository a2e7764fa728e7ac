# @package _global_
# experiment=medical on DINOv2 alone, whose features take 60% of the time.
defaults:
  - medical

name: medical_quick
model:
  beside: null
