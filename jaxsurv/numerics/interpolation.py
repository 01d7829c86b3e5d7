"""A costly smooth function of one number, at many values of it."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

_NODES, _WIDTH = 24, 2.0
_POINTS = chebyshev.chebpts1(_NODES)
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_POINTS, _NODES - 1))


def interpolated(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], values: np.ndarray, group: np.ndarray
) -> np.ndarray:
    """`function(values, group)`, which has a row for each value, from fewer calls if possible.

    Where many values of a group are close, it is called at Chebyshev points in their stead. The
    error is about 1e-13 of its size there, if it is bounded within pi / 2 of the real axis.
    """
    if len(values) <= 2 * _NODES:
        return function(values, group)
    finite = np.isfinite(values)
    panel = np.floor(np.where(finite, values, 0) / _WIDTH).clip(-(2**20), 2**20)
    keys = np.where(finite, (group.astype(np.int64) << 22) + panel.astype(int) + 2**20, -1)
    order = np.argsort(keys)
    found, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    crowded = (counts > 2 * _NODES) & (found >= 0)
    alone, heads = order[np.repeat(~crowded, counts)], order[firsts[crowded]]
    centres = (panel[heads] + 0.5) * _WIDTH
    known = function(
        np.append(values[alone], centres[:, None] + _POINTS * _WIDTH / 2),
        np.append(group[alone], np.repeat(group[heads], _NODES)),
    )
    result = np.empty((len(values), known.shape[1]))
    result[alone] = known[: len(alone)]
    at_nodes = known[len(alone) :].reshape(len(heads), _NODES, known.shape[1])
    for first, count, centre, own in zip(
        firsts[crowded], counts[crowded], centres, at_nodes, strict=True
    ):
        rows = order[first : first + count]
        basis = chebyshev.chebvander((values[rows] - centre) * (2 / _WIDTH), _NODES - 1)
        result[rows] = basis @ (_TO_COEFFICIENTS @ own)
    return result
