"""Scores of an MTLR model on rows that it was not fitted to."""

from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsurv.distributions.binned import Binned
from jaxsurv.metrics import integrated_brier
from jaxsurv.models.mtlr.likelihood import Ranges, log_likelihood
from jaxsurv.nonparametric.concordance import concordance
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.batching import Batched
from jaxsurv.numerics.compiling import pad_rows, round_up
from jaxsurv.numerics.precision import cast, precision, widest_type
from jaxsurv.outcome import Surv

_TIMES, _BLOCK = 50, 1024


def _block(log_probability: Any, ranges: Ranges, cuts: Any, times: Any) -> Any:
    law = Binned(cuts, log_probability)
    return (
        log_likelihood(log_probability.T, ranges),
        law.rmst(cuts[-1]),
        law.with_axis().survival(times),
    )


_blocks = Batched(_block, in_axes=(0, 0, None, None))


def evaluate(law: Binned, y: Surv, weights: Any) -> pd.Series:
    """The loss; and if the outcomes allow, the concordance and the integrated Brier score."""
    (law, y), rows = cast((law, y), widest_type()), len(y)
    weights = np.ones(rows) if weights is None else np.asarray(weights, float)
    # Nobody is followed beyond the last time, so the score stops just short of it.
    times = np.linspace(0, min(law.cuts[-1], 0.999 * y.lower[weights > 0].max()), _TIMES)
    size = round_up(-(-rows // _BLOCK), 4) * _BLOCK
    padded = pad_rows((law.log_probability, Ranges.of(law.cuts, y)), rows, size)
    stacked = jax.tree.map(lambda a: a.reshape(-1, _BLOCK, *a.shape[1:]), padded)
    with precision(widest_type()):
        found = _blocks.on_host(*stacked, law.cuts, times.astype(law.cuts.dtype))
    values, area, survival = (a.reshape(size, *a.shape[2:])[:rows] for a in found)
    scores = {"loss": -np.average(values, weights=weights)}
    if not np.any(y.event & (y.lower < y.upper)):
        y = Surv.unchecked(y.lower, y.event, y.entry)
        scores["concordance"] = concordance(RiskSets.of(y, None, weights), weights, -area)[0]
        if y.entry is None:
            scores["integrated_brier"] = integrated_brier(y, survival, times, weights=weights).value
    return pd.Series(scores)
