name: variance
noise: 0.2 # a label's variance, where an image's own is 1
rarity: 0.5 # from 0 to 1: how far it favours the classes of which the site has few labels
