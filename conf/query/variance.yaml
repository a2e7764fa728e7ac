name: variance
noise: 0.2 # a label's variance, where an image's own is 1
