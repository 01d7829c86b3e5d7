"""The steps at which a baseline's variance changes much.

A curve only falls, but its confidence limits can turn back, and they do so at such steps. A search
for a limit's first crossing therefore looks at these before it bisects.
"""

from typing import Any

import numpy as np

from jaxsurv.numerics.segments import running_sum

#: The shares by which the variance must rise or, as the sandwich's can, fall.
_RISE, _FALL = 0.05, 0.01


def rises(variance: np.ndarray, piece: np.ndarray | None) -> np.ndarray:
    """At each step, from a table whose first row is 0 and whose pieces each start from 0."""
    variance = np.fmin(variance, 1e100)
    follows = True if piece is None else np.diff(piece, prepend=-1) == 0
    return variance[1:] - variance[:-1] * follows


def jolts(rise: np.ndarray, piece: Any = None, pieces: int = 1) -> np.ndarray:
    """Pieces x rising counts of their own steps: those just before and after each such step."""
    variance = running_sum(rise, piece)
    large = (rise > _RISE * variance) | (rise < -_FALL * variance)
    steps = np.flatnonzero(large | np.roll(large, -1))
    own = np.zeros(len(steps), int) if piece is None else piece[steps]
    place = np.arange(len(steps)) - np.searchsorted(own, own)
    table = np.zeros((pieces, place.max(initial=-1) + 1), np.int32)
    table[own, place] = steps + 1 - (0 if piece is None else np.searchsorted(piece, own))
    return np.maximum.accumulate(table, axis=1)
