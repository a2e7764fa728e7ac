# For a frozen model. It reads nothing of train.*; rounds=1 uses the labels alone.
name: ridge
warmup_rounds: 0 # they count as any other rounds
warmup_epochs: null
penalty: 0.8
findings_penalty: 2 # in its place, where cases have findings
balance: 0.5 # 1 makes every class count alike in the fit, and 0 every label
equal_rows: true # each class's row of the head gets the same length, and half of its bias
pseudo_weight: 1 # of the unlabelled images; 0 is none
directions: 32 # of their spread, which sites send in place of a whole covariance
site_mix: 1 # how far a site's own class mix sways its guesses, from 0 to 1
weak_weight: 0.3 # of a weak label, where a reader's has 1
