name: ray
workers: null # actors on this machine; null is one per core
gpus_per_site: 0
address: null # a Ray cluster that shares the run folder's storage
