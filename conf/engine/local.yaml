name: local
workers: null # processes; null is one per core, or one on a GPU
