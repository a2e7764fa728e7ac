# @package _global_
# For a thousand labels or more: experiment=medical, and an adapter. It has no private form.
defaults:
  - medical
  - override /strategy: tuned

name: medical_tuned
private_form: null
rounds: 120
model:
  adapter: 256
query:
  budget: 100
