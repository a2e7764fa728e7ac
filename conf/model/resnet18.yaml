name: resnet18
input_size: null # images are enlarged to this inside the model
