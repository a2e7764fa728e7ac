"""The ServerApp and the resumable loop that drives a strategy."""
