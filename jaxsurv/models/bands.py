"""Effects that change with time, as a spline that is level within short bands of follow-up."""

from typing import NamedTuple

import numpy as np

from jaxsurv.inference.objective import Records
from jaxsurv.outcome import TIE_TOLERANCE, Surv

MAX_CELLS = 2**29
_EXACT_BANDS, _SHARES_OF_EVENTS, _SHARES_OF_TIME = 100, 50, 25


class Bands(NamedTuple):
    """Each band is a stratum of its own, in which some columns are multiplied by constants."""

    #: Where each band but the last ends.
    cuts: np.ndarray
    #: Bands x columns.
    factors: np.ndarray
    #: What is taken from each column first. It is 0 for those that do not vary.
    centre: np.ndarray

    @classmethod
    def of(cls, cuts: np.ndarray, factors: np.ndarray, x: np.ndarray) -> "Bands":
        return cls(cuts, factors, np.where((factors != 1).any(axis=0), x.mean(axis=0), 0))

    @property
    def varies(self) -> np.ndarray:
        """Which columns are multiplied."""
        return (self.factors != 1).any(axis=0)

    @staticmethod
    def divide(event_times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cuts between bands that are short and have few events, and their mean event times."""
        times = np.sort(event_times)
        ends = np.flatnonzero(times[1:] * (1 - TIE_TOLERANCE) > times[:-1])
        if len(ends) >= _EXACT_BANDS:
            even = np.linspace(times[0], times[-1], _SHARES_OF_TIME + 1)[1:-1]
            wanted = np.arange(1, _SHARES_OF_EVENTS) * len(times) // _SHARES_OF_EVENTS
            wanted = np.append(wanted, np.searchsorted(times, even)) - 1
            ends = np.unique(ends.take(np.searchsorted(ends, wanted), mode="clip"))
        edges = np.concatenate([[0], ends + 1, [len(times)]])
        return times[ends], np.add.reduceat(times, edges[:-1]) / np.diff(edges)

    def of_times(self, times: np.ndarray) -> np.ndarray:
        """The band that each time lies in."""
        return np.searchsorted(self.cuts * (1 + TIE_TOLERANCE), times)

    def spans(self, y: Surv) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first band, and the number of bands in which it is at risk."""
        last = self.of_times(y.lower)
        first = np.zeros_like(last)
        if y.entry is not None:  # A row that enters as a band ends is not at risk in it.
            over = np.searchsorted(self.cuts, y.entry * (1 + TIE_TOLERANCE), "right")
            first = np.where(y.entry > 0, np.minimum(over, last), 0)
        return first, last - first + 1

    def split(self, records: Records) -> tuple[Records, np.ndarray]:
        """A record for each band of each row, and the row that each came from."""
        design, y = records.x, records.y
        first, counts = self.spans(y)
        if counts.sum() * design.width > MAX_CELLS:
            raise ValueError(
                f"Split into {len(self.factors)} bands of time, the rows make {counts.sum():,} "
                f"records of {design.width} columns; the limit is {MAX_CELLS:,} cells. Use fewer "
                "rows or terms with tt()."
            )
        row, ends = np.repeat(np.arange(len(y)), counts), np.cumsum(counts)
        band = np.arange(len(row)) - (ends - counts - first)[row]
        final = np.zeros(len(row), bool)
        final[ends - 1] = True
        time = np.where(final, y.lower[row], np.append(self.cuts, [0])[band].astype(y.lower.dtype))
        pieces = design.take(lambda a: a.take(row, axis=0))
        pieces.x -= self.centre
        pieces.x *= self.factors[band]
        strata = band if design.strata is None else pieces.strata * len(self.factors) + band
        entry, weights, cluster = (
            None if a is None else a[row] for a in (y.entry, records.weights, records.cluster)
        )
        outcome = Surv.unchecked(time, final & y.event[row], entry)
        return Records(records.model, pieces.replace(strata=strata), outcome, weights, cluster), row
