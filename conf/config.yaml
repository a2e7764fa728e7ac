# With no overrides this is the demo: CBAFed with LoGo queries on handwritten digits.
defaults:
  - _self_
  - dataset: digits
  - partition: dirichlet
  - model: cnn3
  - strategy: cbafed
  - query: logo
  - engine: local
  - optional published/dataset: ${dataset}_${strategy} # a paper's values for this pair
  - optional published/model: ${model}_${strategy}
  - experiment: null
  - private: null # the preset's `private_form`, which a privacy budget brings in
  - variant: null # code or paper, where the two differ
  - optional published/strategy: ${variant}_${strategy}
  - optional published/query: ${variant}_${query}
  - optional published/experiment: ${variant}_${experiment}
  - warmup: null # 1 to 6: the warm-up strategies of CBAFed's paper
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

name: ${strategy.name}-${query.name} # of the run, in its folder's name and in reports
project: null # in a deployment, the site folders that have this project in their site.yaml
seed: 0 # decides the images, the partition, the first labels and all training
cycles: 2 # of requesting labels, training and scoring
rounds: 10 # per cycle, after any warm-up
site_fraction: 1 # the share of the sites that train in each round, drawn by the seed
eval_every: null # rounds; null is at each cycle's end only
eval_last: 1 # each cycle's last rounds are all scored; LoGo's paper gives the mean of 5
restart: true # each cycle starts from new weights; false goes on from the last model
device: auto # or cpu, cuda, cuda:N
threads: 1 # per site
precision: float32 # of training; bf16 needs a GPU or CPU that has it
compile: false # torch.compile for training
scoring_batch: null # images scored at once; null suits the device and the images' size
run_dir: null # null is runs/<date>-<name>. A run never overwrites a folder
start_from: null # a run or a model file, from which each cycle starts
superlink: null # under `submit`, a federation's folder or a connection in Flower's config.toml
sites: [] # real sites in place of a partitioned data set: folders, or under `submit` their names
# true: sites mask their replies, so that the server learns only their total. auto masks a
# deployment or a private run, if it has three sites and its method allows it
secure: auto
secure_contributors: 3 # under secure=true, the fewest sites whose labels must be in a total
private_form: null # a preset names the file in private/ that it takes under a privacy budget
compare_alone: false # true: each real site also trains alone, and the report says which is better
quorum: null # in a deployment, the fewest sites that a round goes on with; null is all
deadline_seconds: 3600 # in a deployment, how long a site has for one task
label_deadline_hours: null # go on this long after a request, with the labels that have come

privacy:
  # Differential privacy per patient, for the whole run; smaller is stricter, and null is none.
  # auto is 8 in a deployment whose method can be private, and none on this machine
  epsilon: auto
  delta: 1.0e-5 # the chance that the bound of epsilon does not hold

query:
  budget: 25 # labels per site and request: a count, or a share of the site's images below 1
  hold_out: 0 # the share of each request, up to 0.5, for random held-out images at a real site
  random_cycles: 0 # this many cycles ask at random, before the query takes over
  pool: null # with each cycle, a site takes in about this many more unlabelled cases; null is all

model:
  pretrained: false # true takes the published weights from the Hugging Face hub; or a file
  frozen: false # train the head alone, on features that each site computes once
  feature_precision: float32 # or bf16, int8, or auto: the fastest that each machine has

dataset:
  path: null # the folder of the images, or of a published data set's files
  file: null # which of a collection's files, as for MedMNIST
  groups: null # `folder`, or a pattern that finds the patient in a file's path
  cases: null # what one case is: series, study, folder, file, or a pattern that finds it in a path
  findings: false # true: a case of a data set has any number of findings. Real sites say it themselves
  frames: 16 # the most slices or frames that a model sees of one volume or clip, evenly spread
  window: auto # for CT: auto (three windows as colours), lung, soft, liver, brain, bone, or LEVEL/WIDTH
  decoder: null # the rules that turn a file into pixels: those of start_from's model, or else 3
  labels: null # with dataset=folder, a sheet of image, label and, if known, group, source and split
  keep_groups: true # a patient or lesion stays at one site, and out of the validation images
  size: null # null is that of the pretrained weights, or else 32
  channels: 3 # or 1 for grey
  mean: null # null is that of the pretrained weights, or else usual_mean
  std: null # likewise, or else usual_std
  usual_mean: [0.5] # of pixels from 0 to 1; one value, or one per channel
  usual_std: [0.25] # likewise
  train_images: null # a draw by the seed; null is all
  validation_images: 0 # score on this many other training images, and leave the test set unseen

augment:
  resize: null # training images are resized to this before the crop
  padding: 2 # pixels added on each side before the random crop
  flip: false # true mirrors half of the training images

partition:
  sites: 5 # virtual ones
  sources: [] # with partition=by_source, those to use; empty is all, by name
  alpha: 0.8 # of the Dirichlet split; lower gives each site fewer classes
  min_images: 10 # per site, in a plain Dirichlet split
  imbalance: 1 # the first class's size over the last's
  labelled_sites: 0 # the first sites have all their labels
  labelled_share: 0 # every other site has this share of its labels
  covering: false # true draws again until the labelled sites hold every class, or else gives them one image of each
  filling: false # true gives dirichlet_equal as in the code of LoGo's authors

train:
  epochs: 6 # per round, on true labels
  batch_size: 64 # images per step
  equal_batches: true # false leaves a short last batch
  lr: 0.03 # the learning rate on true labels
  unlabelled_lr: 0.02 # and on pseudo-labels
  lr_drop_after: 1 # the share of `rounds` after which rates fall to a tenth
  momentum: 0.9 # of SGD
  keep_momentum: true # from round to round, at each site
  weight_decay: 5.0e-4 # of SGD
  clip_norm: 5 # the longest gradient; null is no limit

engine:
  gpus_per_site: 0 # with engine=ray
  address: null # a Ray cluster that shares the run folder's storage

hydra:
  output_subdir: null
  job:
    chdir: false
