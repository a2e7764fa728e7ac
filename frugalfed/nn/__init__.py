"""Networks, the model file, and prediction."""
