name: fedavg
warmup_rounds: 0
warmup_epochs: null # null is 1 with one labelled site, else train.epochs
