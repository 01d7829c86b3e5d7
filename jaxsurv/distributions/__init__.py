"""Lifetime distributions. A family gives its log-hazard and cumulative hazard."""
