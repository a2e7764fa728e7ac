name: cnn4
