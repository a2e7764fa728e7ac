"""Every use of Flower beyond its public API, so that a new Flower touches only this package."""
