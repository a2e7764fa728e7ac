"""The label store: all SQL on `labels.sqlite`."""
