"""Multi-task logistic regression: linear, Bayesian and neural."""
