"""What a label is, and how a model's outputs become probabilities and answers."""
