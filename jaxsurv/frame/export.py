"""A posterior in the layout that ArviZ reads."""

from typing import Any

import numpy as np

from jaxsurv.frame.loo import log_likelihood, why_no_rows


def to_arviz(self: Any, pointwise: bool = True) -> Any:
    """An `xarray.DataTree` for ArviZ, with a variable for each term. It needs the `arviz` extra.

    Args:
        pointwise: Whether to add the group `log_likelihood`, where the model has one for each row.
    """
    try:
        import xarray
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("The export needs xarray: pip install arviz") from error

    result, y, axes = self.result, self._job.problem.y, ("chain", "draw")
    shape = result.diverging.shape
    coordinates = dict(zip(axes, map(np.arange, shape), strict=True))
    statistics = {
        "diverging": result.diverging,
        "lp": result.log_density,
        "n_steps": result.leapfrog_steps,
        "step_size": np.broadcast_to(result.step_size[:, None], shape),
    }
    # A slash would name a subgroup.
    terms = zip((term.replace("/", "\N{DIVISION SLASH}") for term in self._terms), self._values)  # noqa: B905
    groups = {
        name: xarray.Dataset({key: (axes, value) for key, value in values}, coordinates)
        for name, values in {"posterior": terms, "sample_stats": statistics.items()}.items()
    }
    rows = {"row": np.arange(len(y))}
    observed = {"time": y.time, "event": y.event, "lower": y.lower, "upper": y.upper}
    observed |= {} if y.entry is None else {"entry": y.entry}
    groups["observed_data"] = xarray.Dataset({k: ("row", v) for k, v in observed.items()}, rows)
    if pointwise and why_no_rows(self) is None:
        values = (*axes, "row"), log_likelihood(self).reshape(*shape, -1)
        groups["log_likelihood"] = xarray.Dataset({"time": values}, coordinates | rows)
    return xarray.DataTree.from_dict(groups)
