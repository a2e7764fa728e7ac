"""A site's side of differential privacy: it clips, adds noise and keeps count by itself."""
