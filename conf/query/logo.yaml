name: logo
local_only:
  max_epochs: 50
  enough_accuracy: 0.99
  lr_drop_after: 37
  lr_drop_unit: steps # as in the authors' code; or epochs
