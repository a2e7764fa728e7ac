"""Reading images, sheets and data sets, and caching what was read."""
