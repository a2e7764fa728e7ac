# Of train.*, it reads only epochs and batch_size, which set how many images a round draws.
name: frugal
warmup_rounds: 0 # they count as any other rounds
warmup_epochs: null
effort: 1 # batches per round, as a multiple of FedAvg's
step: null # how far a unit's weights move in a round; null is 0.03, or 0.1 for a frozen model
momentum: 0.8
orthogonal: true
norm_batches: 20 # batch-norm statistics are fixed after this many batches; null is never
balanced: true
smoothing: 0.1
pseudo_after: 0.3 # the share of the rounds that use labels alone; the first ten always do
threshold: 0.8
site_mix: true
labelled_weight: 0.25 # true labels' share of the loss
