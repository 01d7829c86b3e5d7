"""What a regression needs to know of a family."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Parameter(NamedTuple):
    """A parameter that has a linear predictor of its own."""

    name: str
    #: Whether the predictor is its logarithm, or else the parameter itself.
    log: bool = True
    #: Where a fit starts and a default prior is centred, in units that suit the data.
    start: float = 1.0
    #: It is multiplied by f ** `time` when lifetimes are multiplied by f.
    time: float = 0
    #: It is multiplied by f ** `hazard` when the hazard is multiplied by f.
    hazard: float = 0
    #: Whether the likelihood may be highest where it is 0.
    vanishes: bool = False
    #: The size of a large change, from the knots, if that is not 1.
    unit: Callable[[Any], Any] | None = None


class Recipe(NamedTuple):
    """How to make a family's members from linear predictors."""

    #: Takes the predictors of `parameters`, and then the knots if there are any.
    build: Callable[..., Any]
    parameters: tuple[Parameter, ...]
    #: The forms of effect that can be fitted. The first is the default.
    forms: tuple[str, ...] = ("aft", "ph", "mean")
    #: A parameter that `build` leaves out, and that an effect of the first form supplies.
    level: Parameter | None = Parameter("time_scale", time=1)
    #: The forms whose intercept is that parameter. In the others it has a predictor of its own.
    intercepts: tuple[str, ...] = ("aft", "mean")
    #: The other forms that keep a member in the family, by the exponents of the parameters.
    closed: tuple[str, ...] = ()
    #: If the level, or else the first parameter, describes a time that may be far from the data:
    #: from a member and a log time, what has to be added to its predictor to describe that time.
    anchor: Callable[[Any, Any], Any] | None = None
    #: The name of the knots among the parameters, and a function of outcomes and weights that
    #: places them.
    knots: tuple[str, Callable[[Any, Any], Any]] | None = None
    #: Whether H needs a special function or quadrature, which derivatives should then share.
    costly: bool = False
    #: What to tell someone whose fit has failed.
    advice: str = ""


def infer_recipe(family: Any) -> Recipe:
    """The recipe of a family that has none of its own; see `Distribution`."""
    if hasattr(family, "standard"):
        return Recipe(family.standard, tuple(map(Parameter, getattr(family, "ancillary", ()))))
    if not dataclasses.is_dataclass(family):
        raise TypeError(f"Decorate the class {family.__name__} with @js.family.")
    names = [f.name for f in dataclasses.fields(family) if not f.metadata.get("static")]
    logs = [name not in family.unbounded for name in names]  # type: ignore[union-attr]

    def make(values: Any) -> Any:
        return family(**dict(zip(names, values, strict=True)))  # type: ignore[operator]

    def build(*predictors: Any) -> Any:
        return make([jnp.exp(p) if log else p for p, log in zip(predictors, logs, strict=True)])

    with jax.ensure_compile_time_eval():
        (times, hazards), closed = _exponents(make, len(names))
    parameters = zip(names, logs, times, hazards, strict=True)
    return Recipe(
        build,
        tuple(Parameter(n, log, 1.0 if log else 0.25, t, h) for n, log, t, h in parameters),
        forms=("aft", "ph"),
        level=None,
        intercepts=(),
        closed=closed,
        costly=True,
    )


def _exponents(make: Callable[[Any], Any], count: int) -> tuple[Any, tuple[str, ...]]:
    """How the parameters move with the unit of time and with the hazard; and for which of the two
    that holds away from parameters of 1 too. Fits then start from values that suit the data.
    """
    time = jnp.linspace(0.3, 1.5, 4 * count)

    @jax.jit
    def slopes(logs: Any) -> tuple[Any, Any]:
        law = make(jnp.exp(logs))
        totals = jax.jacfwd(lambda logs: make(jnp.exp(logs)).cumulative_hazard(time))(logs)
        return totals, jnp.stack([-time * law.hazard(time), law.cumulative_hazard(time)], axis=1)

    points = jnp.zeros(count), 0.3 * jnp.cos(jnp.arange(count))
    (first, wanted), (second, also) = (jax.tree.map(np.nan_to_num, slopes(p)) for p in points)
    exponents = np.round(12 * np.linalg.lstsq(first, wanted, rcond=1e-4)[0]) / 12

    def holds(totals: Any, changes: Any) -> Any:
        return np.abs(totals @ exponents - changes).max(axis=0) < 1e-3 * np.abs(changes).max(axis=0)

    near = holds(first, wanted)
    closed = itertools.compress(("aft", "ph"), near & holds(second, also))
    return (exponents * near).T.tolist(), tuple(closed)
