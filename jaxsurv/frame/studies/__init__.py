"""Simulation studies: their scenarios, their running, their checkpoints and their tables."""
