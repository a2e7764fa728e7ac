# For a frozen model. It reads nothing of train.*; rounds=1 uses the labels alone.
name: ridge
warmup_rounds: 0 # they count as any other rounds
warmup_epochs: null
penalty: 0.8
pseudo_weight: 1 # of the unlabelled images; 0 is none
directions: 32 # of their spread, which sites send in place of a whole covariance
site_mix: 0.5 # how far a site's own class mix sways its guesses, from 0 to 1
