"""See `frugalfed.targets.decision`."""

from frugalfed.targets.decision import Aim, Calibration, Decision, OperatingPoint, logs_of

__all__ = ["Aim", "Calibration", "Decision", "OperatingPoint", "logs_of"]
