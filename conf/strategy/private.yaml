# For a frozen model under privacy.epsilon. It reads nothing of train.*
name: private
warmup_rounds: 4 # they find the centre and the spread of the features
warmup_epochs: null
step_size: 1.15 # of the descent on the labels
pictures: 128 # generated, to learn the scale of the encoder's features at no cost in budget
