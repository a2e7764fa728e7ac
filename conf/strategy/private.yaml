# For a frozen model under privacy.epsilon. It reads nothing of train.*
name: private
warmup_rounds: 4 # they find the centre of the features
warmup_epochs: null
step_size: 1
most_dimensions: 512 # that features are folded into; fewer patients get fewer
