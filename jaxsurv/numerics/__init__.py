"""Numerical building blocks that know nothing about survival analysis."""
