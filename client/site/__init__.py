"""A real site's folder: its settings, its images and its hold-out."""
