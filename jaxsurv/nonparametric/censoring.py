"""The distribution of censoring times, for inverse-probability weights."""

from typing import Any, NamedTuple

from jaxsurv.nonparametric.kaplan_meier import rises
from jaxsurv.nonparametric.risk_sets import RiskSets
from jaxsurv.numerics.segments import library, rows_at, running_sum
from jaxsurv.outcome import Surv, tolerance


class Censoring(NamedTuple):
    """-log G, where G is the Kaplan-Meier curve of the censoring times."""

    time: Any
    total: Any

    @classmethod
    def of(cls, y: Surv, weights: Any, deaths_first: bool = True) -> "Censoring":
        """With `deaths_first`, one who dies at a time is not at risk of censoring then."""
        xp, time = library(y, weights), y.lower
        if deaths_first:
            time = xp.where(y.event, just_before(time), time)
        sets = RiskSets.of(Surv.unchecked(time, ~y.event, y.entry), None, weights)
        jumps = rises(sets, weights)
        # Nobody is followed across a time at which G falls to 0, so no weight depends on it.
        return cls(sets.time, running_sum(xp.where(xp.isinf(jumps), 0, jumps)))

    def at(self, time: Any) -> Any:
        """-log G(t), which counts the censorings at t."""
        xp = library(self, time)
        count = xp.searchsorted(self.time, time * (1 + tolerance(time.dtype)), "right")
        return xp.where(count > 0, rows_at(self.total, count - 1), 0)


def just_before(time: Any) -> Any:
    """A time that is not tied with `time`, and has no other between them."""
    return time * (1 - 4 * tolerance(time.dtype))
