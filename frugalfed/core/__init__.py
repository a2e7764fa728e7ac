"""What everything else builds on: errors, settings, files, seeds and the registry."""
