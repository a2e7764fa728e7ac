# The manual's tables of results. `make docs` writes each under its `<!-- table: NAME -->`.
#
# A cell is the mean of `value` over the lines of `file` that match `where` and have that cell's
# `rows` and `columns`. `names` chooses, orders and names the rows. `against` adds each row's
# difference from that row in the last column, paired by seed.

queries:
  title: Query
  file: small_active.csv
  rows: method
  value: accuracy
  columns: labels
  heading: '{} labels'
  against: random

one_labelled_site:
  title: Strategy
  file: small_semi_covering.csv
  rows: method
  value: accuracy
  heading: Accuracy
  against: fedavg

missing_classes:
  title: Strategy
  file: small_semi.csv
  rows: method
  value: accuracy
  heading: Accuracy
  against: fedavg

frugal:
  title: Method
  file: frugal.csv
  rows: overrides
  value: balanced_accuracy
  columns: labels
  heading: '{} labels'
  names:
    experiment=small_active strategy=fedavg train.lr=0.06: "`fedavg`, tuned"
    experiment=small_active strategy=frugal: "`frugal`"
    experiment=small_active model=resnet18 model.pretrained=true model.frozen=true strategy=fedavg query=random train.lr=0.06: "Frozen ResNet-18: `fedavg`, tuned, `query=random`"
    experiment=small_active model=resnet18 model.pretrained=true model.frozen=true strategy=frugal: "Frozen ResNet-18: `frugal`"
    experiment=small_active partition=equal strategy=fedavg: "`partition=equal`: `fedavg`"
    experiment=small_active partition=equal strategy=frugal: "`partition=equal`: `frugal`"

frugal_ablation:
  title: Without
  file: frugal.csv
  rows: overrides
  value: balanced_accuracy
  heading: Balanced accuracy
  where: {labels: 240}
  against: experiment=small_active partition.imbalance=20 cycles=2 strategy=frugal
  names:
    experiment=small_active partition.imbalance=20 cycles=2 strategy=frugal: "Nothing"
    experiment=small_active partition.imbalance=20 cycles=1 strategy=frugal strategy.norm_batches=null: "Fixed batch norm"
    experiment=small_active partition.imbalance=20 cycles=1 strategy=frugal strategy.pseudo_after=1: "Pseudo-labels"
    experiment=small_active partition.imbalance=20 cycles=1 strategy=frugal strategy.balanced=false: "Balanced logits"
    experiment=small_active partition.imbalance=20 cycles=1 strategy=frugal strategy.site_mix=false: "The site's mix"
    experiment=small_active partition.imbalance=20 cycles=1 strategy=frugal strategy.orthogonal=false: "Orthogonal steps"
    experiment=small_active partition.imbalance=20 cycles=1 strategy=frugal strategy.threshold=0: "The threshold"
    experiment=small_active partition.imbalance=20 cycles=1 strategy=frugal strategy.momentum=0: "Momentum"
    experiment=small_active partition.imbalance=20 cycles=1 strategy=frugal strategy.smoothing=0: "Smoothing"
    experiment=small_active partition.imbalance=20 cycles=2 strategy=fedavg: "Everything: `fedavg`"

medical:
  title: Method
  file: medical.csv
  rows: row
  value: balanced_accuracy
  columns: cycle
  heading: '{}00 labels'
  against: medical
  names:
    medical: "`medical`"
    Random query: "`query=random`"
    LoGo query: "`query=logo`"
    No pseudo-labels: No pseudo-labels
    DINOv2 alone: "`medical_quick`"
    frugal: "`frugal`"
    CBAFed: "`medical_cbafed`"
    FedAvg: "`medical_fedavg`"

rivals:
  title: Method
  file: rivals.csv
  rows: row
  value: balanced_accuracy
  columns: cycle
  heading: '{}00 labels'
  against: medical
  names:
    medical: "`medical`"
    Fed3R: Fed3R, random
    Fed3R, MaxHerding: Fed3R, MaxHerding
    Fed3R, TypiClust: Fed3R, TypiClust
    Fed3R, DropQuery: Fed3R, DropQuery

adapter:
  title: Labels
  file: medical.csv
  rows: row
  value: balanced_accuracy
  heading: Balanced accuracy
  names:
    300 at once: "300"
    300 at once, adapter: "300, adapter"
    1,000 at once: "1,000"
    1,000 at once, adapter: "1,000, adapter"
    Every label: All
    Every label, adapter: All, adapter
