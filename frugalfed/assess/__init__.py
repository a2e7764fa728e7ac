"""Using and judging a trained model at one place. Nothing here sends anything."""
