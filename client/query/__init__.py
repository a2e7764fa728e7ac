"""One query method per module."""
