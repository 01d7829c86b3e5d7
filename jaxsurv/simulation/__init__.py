"""Simulated data, and studies of many replicates."""
