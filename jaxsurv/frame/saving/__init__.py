"""Fits as files of arrays and JSON."""
