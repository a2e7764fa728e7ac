"""What crosses the network: tasks, replies, sums and weights, and who may take part."""
