"""The commands and the Python entry points: the only code that sees Hydra."""
