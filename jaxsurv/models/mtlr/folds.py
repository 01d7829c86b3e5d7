"""Folds that keep clusters whole, balance the outcomes, and do not depend on the order of rows."""

from typing import Any

import numpy as np

from jaxsurv.numerics.segments import group_sums, library, with_rows
from jaxsurv.outcome import Surv


def deal(x: Any, y: Surv, weights: Any, cluster: Any, folds: int) -> Any:
    """Each row's fold. Units are put in order of status and time, and dealt out like cards."""
    xp, rows = library(x, y, weights, cluster), len(y)
    used = xp.asarray(weights > 0)
    x = x[:, :8].astype(y.lower.dtype) if getattr(x, "ndim", 0) == 2 else xp.zeros((rows, 0))
    # Among equal outcomes, some features settle the order.
    keys = [*x.T[::-1], y.time, y.event, ~used]
    if cluster is not None:
        sizes = group_sums(used.astype(x.dtype), cluster, rows)
        sums = [
            group_sums(xp.where(used, key, 0).astype(x.dtype), cluster, rows) for key in keys[:-1]
        ]
        # Rounded, so that the order of adding cannot break a tie.
        keys = [*((total / xp.maximum(sizes, 1)).astype("f4") for total in sums), sizes == 0]
    turns = (xp.arange(rows) % folds).astype("int32")
    fold = with_rows(
        xp.empty(rows, "int32"),
        xp.lexsort(keys if xp is np else xp.stack([k.astype(x.dtype) for k in keys])),
        turns,
    )
    return fold if cluster is None else fold[cluster]
