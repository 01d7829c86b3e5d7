"""Figures. They need matplotlib, which the `plot` extra installs."""

from jaxsurv.plots.intervals import compare
from jaxsurv.plots.ribbons import curves

__all__ = ["compare", "curves"]
