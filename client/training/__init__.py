"""The local trainer, and one objective per module."""
