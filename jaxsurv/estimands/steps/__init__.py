"""Curves of models whose cumulative hazard is an estimated step function. All in NumPy."""
