"""A site's side: the thin ClientApp and the worker."""
