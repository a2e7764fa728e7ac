"""The methods that train a federation, one module each, and what carries them out."""
