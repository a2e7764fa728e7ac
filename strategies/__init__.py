"""Flower strategies, one module each."""
