# For a frozen model with model.adapter. It reads nothing of train.*
defaults:
  - ridge
  - _self_

name: tuned
warmup_rounds: 4 # of ridge; `rounds` then train the adapter
step: 0.005 # the largest, of Adam at the server
batch: 192 # labels per round, over all sites
adapter_share: 0.3 # of the model's logits; the rest is the ridge head's
