"""How well predictions match outcomes.

Concrete data are scored in float64, and bad input raises. Under `jit` or `vmap` a score that cannot
be estimated is NaN. These arguments mean the same everywhere:

- `crank`: a number for each row, where higher means an earlier event; or predictions.
- `survival`: rows x times of probabilities; or predictions, or the rows' distribution.
- `train`: outcomes from which to estimate the censoring curve, instead of `y`.
- `weights`: whole numbers stand for repeated rows, and others for sampling weights.
- `cluster`: a label for each row. Standard errors allow rows with one label to be dependent.
"""

from jaxsurv.metrics.accuracy import brier, integrated_brier, ipa, log_loss
from jaxsurv.metrics.discrimination import auc, concordance, roc
from jaxsurv.metrics.reliability import calibration, d_calibration
from jaxsurv.metrics.score import Score

__all__ = [
    "Score",
    "auc",
    "brier",
    "calibration",
    "concordance",
    "d_calibration",
    "integrated_brier",
    "ipa",
    "log_loss",
    "roc",
]
