"""One data set per module."""
