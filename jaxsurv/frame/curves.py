"""The verbs that every kind of prediction shares, and predictions for single rows."""

import functools
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxsurv.distributions.base import Distribution
from jaxsurv.estimands import rows as kernels
from jaxsurv.estimands.verbs import Verb
from jaxsurv.frame.estimate import Estimate
from jaxsurv.frame.source import Source
from jaxsurv.frame.specification import Population, Specification
from jaxsurv.frame.uncertainty import Parameters, Range
from jaxsurv.messages import check_size, listing
from jaxsurv.models.design import Design
from jaxsurv.models.logistic import Logistic
from jaxsurv.numerics.compiling import pad, round_up
from jaxsurv.numerics.precision import precision, to_host
from jaxsurv.numerics.segments import as_slice
from jaxsurv.numerics.threads import cores, in_threads
from jaxsurv.outcome import TIE_TOLERANCE

TYPES = ("crank", "distr", "lp", "response")


class Curves(ABC):
    """Survival curves, one for each row or grid point. Each method returns an `Estimate`."""

    #: For a bootstrap, the same curves of its fit.
    _centre: Any = None
    #: Whether there are probabilities, at some times at least.
    has_risks = True

    def __init__(self, specification: Any, curves: pd.DataFrame, note: str) -> None:
        self._specification, self._curves, self._note = specification, curves, note

    def centred_on(self, fitted: "Curves") -> Self:
        """These curves of a bootstrap's refits, with the values of the fit's own."""
        self._centre = fitted
        return self

    def _name(self, verb: Verb, name: str) -> str:
        """What to call a verb's estimates."""
        return name

    @abstractmethod
    def _source(self, verb: Verb, points: np.ndarray) -> Source:
        """The numbers behind one verb."""

    def survival(self, times: Any) -> Estimate:
        """P(T > t)."""
        return self._estimate("survival", "Survival", times, "survival")

    def risk(self, times: Any) -> Estimate:
        """P(T <= t)."""
        return self._estimate("risk", "Risk", times, "risk")

    def hazard(self, times: Any) -> Estimate:
        """The rate of events among those still at risk."""
        return self._estimate("hazard", "Hazard", times)

    def cumulative_hazard(self, times: Any) -> Estimate:
        """-log S(t)."""
        return self._estimate("cumulative_hazard", "Cumulative hazard", times)

    def quantile(self, p: Any) -> Estimate:
        """The time by which a fraction `p` have had the event."""
        return self._estimate("quantile", "Quantile of survival time", p, axis="p")

    def median(self) -> Estimate:
        """The time at which S(t) = 0.5."""
        return self._estimate("quantile", "Median survival time", 0.5, axis=None)

    def mean(self) -> Estimate:
        """The expected survival time, which rests on the model beyond the end of follow-up."""
        return self._estimate("mean", "Mean survival time", 0.0, axis=None)

    def rmst(self, tau: Any) -> Estimate:
        """The restricted mean survival time: the area under S from 0 to `tau`."""
        return self._estimate("rmst", "Restricted mean survival time", tau)

    def given(self, time: float) -> "Curves":
        """The same curves given survival to `time`. Their times still run from the same origin."""
        from jaxsurv.frame.conditional import Given, GivenRows

        if np.ndim(time):
            raise ValueError(f"`time` is one time, got {time!r:.60}.")
        kind = GivenRows if isinstance(self, Predictions) else Given
        return kind(self, float(checked_points(time, "time")[0]))

    def predictive(self, times: Any) -> np.ndarray:
        """Curves x times of the survival probabilities that are scored.

        For a posterior they are the mean of the draws. A step curve stays level after follow-up.
        """
        return self.survival(np.ravel(times))._mean

    def expected_mortality(self, times: Any) -> np.ndarray:
        """Each curve's -log S, summed over some times. It is infinite if the curve reaches 0."""
        with np.errstate(divide="ignore"):
            return -np.log(self.predictive(times)).sum(axis=1)

    def _estimate(
        self, verb: Verb, name: str, at: Any, range_: Range = "positive", axis: str | None = "time"
    ) -> Estimate:
        points = checked_points(at, axis)
        if (
            isinstance(model := getattr(self._specification, "model", None), Logistic)
            and verb != "predictor"
        ):
            _check_horizons(model, verb, points)
        return Estimate(
            self._name(verb, name),
            self._curves,
            None if axis is None else pd.Index(points, name=axis),
            np.ndim(at) == 0,
            range_,
            self._source(verb, points),
            self._note,
            None if range_ == "positive" else self.median,
            _centre=self._centre and self._centre._estimate(verb, name, at, range_, axis),
        )

    def __len__(self) -> int:
        return len(self._curves)

    def __repr__(self) -> str:
        verbs = "survival, risk, hazard, cumulative_hazard, quantile, median, mean or rmst"
        return f"{len(self)} curves{self._note}\nAsk for their {verbs}."


def checked_points(at: Any, axis: str | None) -> np.ndarray:
    """Times, or on the axis "p" probabilities, as a vector."""
    points = np.array(at, ndmin=1)
    rule = "Probabilities are from 0 to below 1" if axis == "p" else "Times are finite and from 0"
    if points.dtype.kind not in "iuf" or points.ndim > 1 or not points.size:
        raise ValueError(f"{rule}: give a number or a list of numbers, not {at!r:.60}.")
    bad = ~((points >= 0) & (points < (1 if axis == "p" else np.inf)))
    if bad.any():
        raise ValueError(f"{rule}, but got {listing(points[bad])}.")
    return points.astype(float)


def _check_horizons(model: Logistic, verb: Verb, points: np.ndarray) -> None:
    horizons = np.ravel(model.horizon)
    known = np.isclose(points[:, None], horizons, TIE_TOLERANCE, 0).any(axis=1)
    if verb not in ("risk", "survival", "cumulative_hazard") or not known.all():
        raise ValueError(
            "A logistic model knows only the risk at its horizon: ask for "
            f"risk([{listing(horizons)}]). For other times, fit more horizons; for whole curves, "
            "use js.Cox()."
        )


def padded(values: np.ndarray) -> np.ndarray:
    """Lengthened to one of a few sizes, so that similar requests share compiled code."""
    return pad(values, round_up(len(values), 8))


class Predictions(Curves):
    """One curve for each row of a table; see `Fit.predict`."""

    def __init__(
        self,
        specification: Specification,
        parameters: Parameters,
        population: Population,
        design: Design | None = None,
    ) -> None:
        super().__init__(specification, population.keys, f" for each {population.key}")
        self._parameters = parameters
        self._design = design or specification.design(population.columns, len(population.labels))

    def _source(self, verb: Verb, points: np.ndarray) -> Source:
        model, parameters = self._specification.kernel, self._parameters
        points = points.astype(self._specification.dtype)

        def block(kind: str, rows: np.ndarray, size: int, at: np.ndarray) -> np.ndarray:
            x = self._design.take(lambda a: pad(a[as_slice(rows)], size, order="F").T)
            with precision(self._specification.dtype):
                if kind == "values":
                    return kernels.values(model, verb).on_host(parameters.draws, x, at)
                estimate = parameters.first, parameters.directions
                return np.asarray(kernels.changes(model, verb, *estimate, x, at, kind == "errors"))

        def tile(kind: str, rows: np.ndarray, times: slice) -> np.ndarray:
            at, layers = (
                padded(points[times]),
                0 if kind == "values" else len(parameters.directions),
            )
            size = kernels.block_rows(verb, parameters.first, len(at), layers)
            size = min(size, round_up(len(rows), 2))
            blocks = [rows[first : first + size] for first in range(0, len(rows), size)]
            # A posterior's draws are shared among the cores already.
            workers = 1 if parameters.is_posterior or len(blocks) == 1 else cores()
            parts = in_threads(workers, lambda some: block(kind, some, size, at), blocks)
            whole = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
            return whole[:, : len(points[times]), : len(rows)].swapaxes(1, 2)

        values, changes, errors = (
            functools.partial(tile, kind) for kind in ("values", "changes", "errors")
        )
        source = Source.of(parameters, values, changes)
        return replace(source, errors=errors) if source.changes is changes else source

    @staticmethod
    def from_parts(
        survival: Any = None,
        times: Any = None,
        *,
        lp: Any = None,
        response: Any = None,
        crank: Any = None,
        baseline: Distribution | None = None,
        form: str = "ph",
    ) -> "Predictions":
        """Predictions from elsewhere, to be scored like ours. Any one part is enough.

        Args:
            survival: Rows x times, a right-continuous step function that is 1 before its first
                time; or the rows' distribution.
            times: Those of `survival`, over which expected mortality is summed.
            lp: A linear predictor.
            response: A survival time.
            crank: A ranking in which higher means higher risk. By default `lp`, or else minus
                `response`, or else the expected mortality.
            baseline: A distribution that `lp` moves, in place of `survival`.
            form: Whether `lp` is a log hazard ratio (`"ph"`) or a log time ratio (`"aft"`).
        """
        from jaxsurv.frame.parts import Parts

        return Parts.of(survival, times, baseline, form, lp=lp, response=response, crank=crank)

    @property
    def types(self) -> tuple[str, ...]:
        """Which of `crank`, `distr`, `lp` and `response` these predictions have."""
        model = self._specification.model
        if isinstance(model, Logistic):
            return ("crank", "lp")
        return tuple(name for name in TYPES if name != "lp" or hasattr(model, "effect"))

    def composed(
        self, response: str | None = None, *, tau: float | None = None, times: Any = None
    ) -> "Predictions":
        """The same `distr`, with a `crank` and a `response` that are worked out from it.

        Args:
            response: Its `"mean"`, its `"median"`, or its `"rmst"` up to `tau`. `crank` is then
                minus that.
            tau: For `"rmst"`.
            times: Without `response`, `crank` is the expected mortality over these.
        """
        if response not in ("mean", "median", "rmst", None) or (tau is None) == (
            response == "rmst"
        ):
            raise ValueError("`response` is 'mean', 'median', or 'rmst' with its `tau`.")
        if response is None:
            return self.from_parts(self.distr, crank=self.expected_mortality(times))
        values = getattr(self.distr, response)(*[tau] * (response == "rmst"))
        return self.from_parts(self.distr, response=np.broadcast_to(values, len(self)))

    @functools.cached_property
    def lp(self) -> np.ndarray:
        """The main linear predictor, with its intercept and offset; for a posterior, its median."""
        return self._estimate("predictor", "Linear predictor", 0.0, "real", axis=None).value

    @property
    def crank(self) -> np.ndarray:
        """A ranking in which higher means higher risk: `lp`, with its sign turned if needed.

        If only ancillary parameters have covariates, it is minus `response`.
        """
        main, *others = self._design.parts.values()
        if main.constant and not all(part.constant for part in others):
            return -self.response
        return self._specification.model.risk_sign * self.lp

    @functools.cached_property
    def response(self) -> np.ndarray:
        """A predicted survival time: the median."""
        return self.median().value

    @functools.cached_property
    def distr(self) -> Distribution:
        """Each row's distribution; for a posterior, the posterior predictive one."""
        if self._centre is not None:
            return self._centre.distr
        model, draws = self._specification.kernel, self._parameters.draws
        intervals = len(self._specification.cuts) + 1
        check_size((self._parameters.size, len(self), *[intervals] * (intervals > 1)))
        with precision(self._specification.dtype):
            if not self._parameters.is_posterior:
                return to_host(model.distribution(self._parameters.first, self._design))
            return to_host(kernels.predictive(model, draws, self._design))
