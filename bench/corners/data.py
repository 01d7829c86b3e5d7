"""The tables of the corner benchmark, and what a job is."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bench.weibull_fit import simulate, table

TIMES = np.linspace(10, 200, 10)
#: Peers work out a whole step curve for each new row, so they are given only this many.
NEW_ROWS = 100


class Data:
    """`day` has heavy ties, `site` 20 rows for each value, `centre` 50 values and `arm` 3."""

    def __init__(self, rows, columns):
        self.x, self.time, self.event = simulate(rows, columns)
        frame, self.names = table(rows, columns)
        place, share = np.arange(rows), np.random.default_rng(2).random(rows)
        self.table = frame.assign(
            day=np.ceil(self.time / 10),
            start=self.time * share * (place % 2),
            w=0.5 + share,
            site=place % max(rows // 20, 2),
            centre=place % 50,
            arm=place % 3,
        )
        self.new = self.table[:NEW_ROWS]
        self.y = np.rec.fromarrays([self.event == 1, self.time], names=["event", "time"])

    def formula(self, text):
        """With `X` standing for the covariates."""
        return text.replace("X", " + ".join(self.names))


class Job(NamedTuple):
    """`call(made, data)` is timed, but not `make(data)` before it or `read(result)` after."""

    make: Callable | None
    call: Callable
    read: Callable = np.asarray


#: The fits that are timed from a formula, in every language.
FORMULAS = {
    "cox": "Surv(time, event) ~ X",
    "cox, heavy ties": "Surv(day, event) ~ X",
    "cox, many strata": "Surv(time, event) ~ X + strata(site)",
    "cox, delayed entry": "Surv(start, time, event) ~ X",
    "cox, clusters": "Surv(time, event) ~ X + cluster(site)",
    "weibull": "Surv(time, event) ~ X",
    "weibull, clusters": "Surv(time, event) ~ X + cluster(site)",
    "km": "Surv(time, event) ~ arm",
    "km, heavy ties": "Surv(day, event) ~ arm",
    "km, many groups": "Surv(time, event) ~ site",
    "km, delayed entry": "Surv(start, time, event) ~ arm",
    "km, clusters": "Surv(time, event) ~ arm + cluster(site)",
    "logrank": "Surv(time, event) ~ arm",
    "logrank, 50 groups": "Surv(time, event) ~ centre",
    "logrank, many strata": "Surv(time, event) ~ arm + strata(site)",
}
