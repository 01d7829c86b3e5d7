"""Quantities that a fitted model implies, for single rows and for populations."""
