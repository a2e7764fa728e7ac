"""Labelling by sheet or in Label Studio: exports and imports."""
