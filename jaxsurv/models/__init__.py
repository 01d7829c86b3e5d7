"""Models: where to start, the log-likelihood of a row, and the distribution that it has."""
