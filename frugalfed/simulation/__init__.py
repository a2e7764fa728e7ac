"""Partitions, virtual sites with their oracle, and the engines."""
