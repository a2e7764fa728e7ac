# @package _global_
# What experiment=medical becomes under a privacy budget. docs/differential-privacy.md has the reasons.
defaults:
  - override /strategy: private
  - override /query: doubt

rounds: 20
