from browsers import launched

__all__ = ["launched"]
