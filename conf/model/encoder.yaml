name: encoder
architecture: facebook/dinov2-small # a name on the Hugging Face hub, or in timm
pretrained: true
config: null # read from the weights' own config.json
input_size: null # images are enlarged to this inside the model
middle_layers: true # false takes the last layer's summary alone
beside: null # a CNN in timm, whose features join these. auto is ConvNeXt-tiny beside the hub's DINOv2
adapter: null # the width of a small network beside the head, which strategy=tuned trains
