"""Optimisers and samplers. They know a model only by the protocol in `objective`."""
