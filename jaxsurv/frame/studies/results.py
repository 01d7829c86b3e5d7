"""A study's results, and their tables and figures."""

import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxsurv.frame.studies.scenarios import Setting, root_key
from jaxsurv.inference.status import Status
from jaxsurv.messages import listing
from jaxsurv.numerics.precision import precision, to_host
from jaxsurv.simulation.finding import Finding, term_names
from jaxsurv.simulation.performance import MEASURES, performance
from jaxsurv.simulation.replicates import Scenario, replicate_key

MAX_RESULT_BYTES = 2**34
_VALUES = ("estimate", "std_error", "conf_low", "conf_high", "truth")
_TAKEN = {
    *_VALUES,
    *MEASURES,
    "method",
    "term",
    "replicate",
    "status",
    "used",
    "failed",
    "cause",
    "count",
    "first",
}


def allocate(shapes: list[dict[str, Any]], replicates: int) -> list[dict[str, Any]]:
    """Room for every replicate of each scenario's outputs."""
    size = replicates * sum(
        1 + math.prod(a.shape) * a.dtype.itemsize for a in jax.tree.leaves(shapes)
    )
    if size > MAX_RESULT_BYTES:
        raise ValueError(
            f"The results would take {size / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_RESULT_BYTES // 2**30}. Return less from each replicate, or split the grid."
        )

    def zeros(like: Any) -> np.ndarray:
        return np.zeros((replicates, *like.shape), like.dtype)

    return [{name: jax.tree.map(zeros, a) for name, a in each.items()} for each in shapes]


class _Term(NamedTuple):
    """The finished replicates of one term, by one method, in one scenario."""

    scenario: int
    method: str
    term: str
    level: float
    replicate: np.ndarray
    status: np.ndarray
    values: dict[str, np.ndarray]

    @property
    def kept(self) -> list[np.ndarray]:
        return [a[self.status == 0].astype(float) for a in self.values.values()]


class Study:
    """What `js.study` returns, and `js.load` makes of its checkpoint.

    Attributes:
        scenarios: A table of their settings.
        replicates: The replicates' numbers.
        results: For each scenario, a dict of findings and arrays with a row for each replicate.
        done: Scenarios x replicates: False where an unfinished checkpoint has none.
        seconds: How long it took to `"compile"` and to `"run"`.
    """

    def __init__(
        self,
        labels: list[dict[str, Any]],
        digests: list[str],
        replicates: np.ndarray,
        results: list[dict[str, Any]],
        seed: int,
        dtype: np.dtype,
        paired: bool,
        function: Callable[..., Any] | None = None,
        grid: list[Setting] | None = None,
    ) -> None:
        table = pd.DataFrame(labels, index=pd.RangeIndex(len(labels), name="scenario"))
        self.scenarios = table.rename(columns={name: f"scenario_{name}" for name in _TAKEN})
        self.replicates, self.results = replicates, results
        self.seed, self.dtype, self.paired = seed, dtype, paired
        self.done = np.zeros((len(labels), len(replicates)), bool)
        self.seconds: dict[str, float] = {}
        self._identities, self._function, self._grid = (labels, digests), function, grid

    def _root(self, scenario: int) -> np.ndarray:
        return root_key(self.seed, "" if self.paired else self._identities[1][scenario])

    def _outputs(self) -> Iterator[tuple[int, str, Any, np.ndarray]]:
        """Each scenario's outputs, with the status of each replicate and term."""
        for scenario, results in enumerate(self.results):
            for method, value in results.items():
                if isinstance(value, Finding):
                    yield scenario, method, value, np.asarray(value.status)
                else:
                    broken = ~np.isfinite(value).reshape(len(value), -1)
                    yield scenario, method, value, broken * np.int8(Status.NOT_FINITE)

    def _terms(self, truth: Mapping[Any, Any] | None = None) -> Iterator[_Term]:
        truths, unused = (
            {name: self._truth(a) for name, a in (truth or {}).items()},
            {*(truth or ())},
        )
        for scenario, method, value, status in self._outputs():
            done = slice(None) if self.done[scenario].all() else self.done[scenario]
            unknown = np.broadcast_to(np.nan, status.shape)
            if isinstance(value, Finding):
                names, level = list(value.terms), value.level
                columns = {name: getattr(value, name) for name in _VALUES}
            else:
                names, level = term_names(method, value.shape[1:]), np.nan
                columns = dict.fromkeys(_VALUES, unknown) | {
                    "estimate": value.reshape(status.shape)
                }
            for j, term in enumerate(names):
                values = {name: a[done, j] for name, a in columns.items()}
                for name in (each for each in (term, (method, term)) if each in truths):
                    values["truth"] = np.broadcast_to(truths[name][scenario], values["truth"].shape)
                    unused.discard(name)
                yield _Term(
                    scenario, method, term, level, self.replicates[done], status[done, j], values
                )
        if unused:
            terms = dict.fromkeys(each.term for each in self._terms())
            raise ValueError(
                f"`truth` names {listing(unused)}, but the terms are {listing(terms)}."
            )

    def _truth(self, value: Any) -> np.ndarray:
        labels = self._identities[0]
        if isinstance(value, str) and value in labels[0]:
            value = [label[value] for label in labels]
        if np.shape(value) not in ((), (len(labels),)) or np.asarray(value).dtype.kind not in "iuf":
            raise ValueError(
                f"A truth is a number, one for each of the {len(labels)} scenarios, or the name of "
                f"one of the settings {list(labels[0])}; got {value!r:.60}."
            )
        return np.broadcast_to(np.asarray(value, float), len(labels))

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """With each row's settings in front. Its index holds the scenarios' numbers."""
        table = table.rename_axis("scenario")
        return pd.concat([self.scenarios.iloc[table.index].set_axis(table.index), table], axis=1)

    def summary(self, truth: Mapping[str, Any] | None = None, null: float = 0.0) -> pd.DataFrame:
        """A row for each scenario, method and term, after Morris, White and Crowther (2019).

        `used` replicates give the mean, bias, empirical and model standard errors, RMSE, coverage
        and power, each with its Monte Carlo error in a column `*_mcse`. `failed` ones do not.

        Args:
            truth: In place of what `js.finding` was told. By term or by `(method, term)`: a number,
                one for each scenario, or the name of a setting.
            null: Power is the share of intervals that exclude this value.
        """
        index, rows = [], []
        for each in self._terms(truth):
            true, used = each.values["truth"], int(np.sum(each.status == 0))
            constant = len(true) and (true == true[0]).all()
            counts = {"used": used, "failed": len(each.status) - used}
            about = {"method": each.method, "term": each.term, **counts}
            about["truth"] = float(true[0]) if constant else np.nan
            index.append(each.scenario)
            rows.append(about | performance(null, *each.kept))
        return self._labelled(pd.DataFrame(rows, index=index))

    def failures(self) -> pd.DataFrame:
        """How many replicates of each method failed by each cause, and the `first` that did."""
        index, rows = [], []
        for scenario, method, _, status in self._outputs():
            worst = status.max(axis=1, initial=0) * self.done[scenario]
            for cause in np.flatnonzero(np.bincount(worst)[1:]) + 1:
                numbers = self.replicates[worst == cause]
                index.append(scenario)
                rows.append((method, Status(int(cause)).name, len(numbers), numbers[0]))
        columns = ["method", "cause", "count", "first"]
        return self._labelled(pd.DataFrame(rows, pd.Index(index, int), columns))

    def to_frame(self) -> pd.DataFrame:
        """A row for each scenario, method, term and replicate, failed ones included."""
        causes = [status.name for status in Status]
        parts = [
            pd.DataFrame(
                {"method": each.method, "term": each.term, "replicate": each.replicate}
                | {name: a.astype(float) for name, a in each.values.items()}
                | {"status": pd.Categorical.from_codes(each.status, causes)},
                np.full(len(each.replicate), each.scenario),
            )
            for each in self._terms()
        ]
        return self._labelled(pd.concat(parts))

    def rerun(self, scenario: int, replicate: int, function: Any = None) -> Any:
        """All that the function returns for one replicate, such as whole fits.

        Args:
            scenario: Its number in `scenarios`.
            replicate: Its number.
            function: Another to call with the same key and scenario, as one that returns the data.
        """
        if self._grid is None:
            raise ValueError(
                "A loaded study has no function. Call js.study with it, with the same seed, this "
                f"scenario alone and replicates=[{replicate}]."
            )
        if not (scenario in self.scenarios.index and replicate >= 0):
            raise ValueError(f"Scenarios count from 0 to {len(self._grid) - 1}, replicates from 0.")
        setting, own = self._grid[scenario], function or self._function

        def call(root: Any, number: Any, values: dict[str, Any]) -> Any:
            return own(replicate_key(root, number), Scenario(**setting.fixed, **values))  # type: ignore[misc]

        with precision(self.dtype):
            return to_host(jax.jit(call)(self._root(scenario), np.int32(replicate), setting.values))

    def _chosen(self, term: Any, method: Any, truth: Any, needs: list[str]) -> list[_Term]:
        """The term's replicates; by default, those of the first term that can be drawn."""
        every = [
            each
            for each in self._terms(truth)
            if all(np.isfinite(each.values[name][each.status == 0]).any() for name in needs)
        ]
        of_method = [each for each in every if method in (None, each.method)]
        term = of_method[0].term if term is None and of_method else term
        if not (found := [each for each in of_method if each.term == term]):
            options = dict.fromkeys((each.method, each.term) for each in every)
            raise ValueError(
                f"This figure needs a term with {'a truth and ' * ('truth' in needs)}intervals. "
                f"The methods and terms that have them are: {listing(options) or 'none'}."
            )
        return found

    def plot_zip(
        self,
        term: str | None = None,
        method: str | None = None,
        *,
        scenarios: Any = None,
        truth: Mapping[str, Any] | None = None,
        ax: Any = None,
        save: str | Path | None = None,
    ) -> Any:
        """Each replicate's interval, ranked by how nearly it misses the truth.

        There is a panel for each method and each of `scenarios`, a list of their numbers.
        """
        from jaxsurv.plots import studies

        terms = self._chosen(term, method, truth, ["conf_low", "truth"])
        terms = [
            each for each in terms if scenarios is None or each.scenario in np.ravel(scenarios)
        ]
        varying = self.scenarios.loc[:, self.scenarios.nunique(dropna=False) > 1]
        panels = [
            studies.Zip(each.method, varying.iloc[[each.scenario]], each.level, *each.kept)
            for each in terms
        ]
        return studies.zips(panels, terms[0].term if terms else "", ax=ax, save=save)

    def plot_power(
        self,
        x: str,
        term: str | None = None,
        method: str | None = None,
        *,
        null: float = 0.0,
        ax: Any = None,
        save: str | Path | None = None,
    ) -> Any:
        """Power against the setting `x`, with a curve for each method and the other settings."""
        from jaxsurv.plots import studies

        if (x := f"scenario_{x}" if x in _TAKEN else x) not in self.scenarios:
            raise ValueError(f"`x` is one of the settings {list(self.scenarios)}, got {x!r}.")
        terms = self._chosen(term, method, None, ["conf_low"])
        rows = [{"method": each.method} | performance(null, *each.kept) for each in terms]
        table = self._labelled(pd.DataFrame(rows, index=[each.scenario for each in terms]))
        others = [name for name in (*self.scenarios, "method") if name != x]
        return studies.power(table, x, others, terms[0].term, terms[0].level, ax=ax, save=save)

    def __repr__(self) -> str:
        table = self.summary()
        shown = table[[*self.scenarios, "method", "term", "failed"]].copy()
        # A term's measures go to the second digit of the Monte Carlo error of its mean.
        errors = table.groupby("term", sort=False)["mean_mcse"].transform("median")
        for name in MEASURES:
            if table[name].notna().any() and (name != "mean" or table["bias"].isna().any()):
                grain = errors * 0 + 0.01 if name in ("coverage", "power") else errors
                shown[name] = list(map(_rounded, table[name], table[f"{name}_mcse"], grain))
        counts = f"{len(self.scenarios)} scenarios x {len(self.replicates):,} replicates"
        unfinished = f", of which {self.done.sum():,} have run" * (not self.done.all())
        heading = f"{counts}{unfinished}, seed {self.seed}; Monte Carlo errors in brackets"
        return f"{heading}\n{shown.to_string(index=False, max_rows=200)}"


def _rounded(value: float, error: float, grain: float) -> str:
    if np.isnan(value):
        return ""
    if not 1e-8 < grain < 1e8:
        return f"{value:.4g} ({error:.2g})"
    digits = max(0, 1 - math.floor(math.log10(grain)))
    return f"{value:.{digits}f} ({error:.{digits}f})"
