name: timm
architecture: resnet18.a1_in1k
input_size: null # images are enlarged to this inside the model
