"""Figures. They need matplotlib, which the `plot` extra installs."""

from jaxsurv.plots.intervals import compare
from jaxsurv.plots.ribbons import curves
from jaxsurv.plots.scores import landmarks

__all__ = ["compare", "curves", "landmarks"]
