name: cnn3
