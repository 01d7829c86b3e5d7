"""Risk sets, and the estimators and tests that need no model."""
