"""One model per module."""
