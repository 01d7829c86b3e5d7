"""Parametric survival regression."""

import functools
import inspect
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsurv.distributions.base import Distribution
from jaxsurv.distributions.effects import Accelerated, Effect, Proportional
from jaxsurv.distributions.likelihood import Bounds, log_likelihood
from jaxsurv.distributions.power_law import PowerLaw
from jaxsurv.distributions.recipe import Parameter, Recipe
from jaxsurv.models.design import Design, Params
from jaxsurv.models.origins import Roles
from jaxsurv.models.regression import Regression
from jaxsurv.numerics.precision import as_array, cast, float_type, keeps_float64
from jaxsurv.outcome import Surv

_EFFECTS = {
    "aft": "time ratio",
    "ph": "hazard ratio",
    "po": "odds ratio",
    "mean": "ratio of mean lifetimes",
}
_FEW_PARAMETERS = 3
_OPTIONS = ("cuts", "knots", "scale", "boundary")


class Outcomes(NamedTuple):
    """Outcomes, and the knots that were placed for them."""

    y: Surv
    fixed: dict[str, Any]


@dataclass(frozen=True)
class Parametric:
    """A family of distributions whose parameters follow linear predictors.

    The parameters are a dict: `"intercept"`, `"coef"`, a `"simplex[j]"` for each monotonic column
    j, the same again for each ancillary parameter (`"shape:intercept"`), and last any `"cuts"` or
    `"knots"`. Where the ancillary parameters give the whole baseline, there is no `"intercept"`.

    Args:
        family: For example `js.Weibull`.
        form: What the main predictor is; by default the family's own. `"aft"`: the log time
            scale, as in R's `survreg`. `"ph"`: the log hazard multiplier. `"po"`: the log odds
            multiplier, for a spline on that scale. `"mean"`: the log mean lifetime, as in brms.
        cuts: For `js.PiecewiseExponential`: times, or how many to place at quantiles of the event
            times. By default 4.
        knots: For `js.RoystonParmar`: its inner knots, in the same way. By default 2.
        scale: For `js.RoystonParmar`: `"hazard"` (the default) or `"odds"`.
        boundary: For `js.RoystonParmar`: its outer knots. By default the first and last event.
    """

    family: type[Distribution]
    form: Literal["aft", "ph", "po", "mean"] | None = None
    _: KW_ONLY
    cuts: Any = None
    knots: Any = None
    scale: Literal["hazard", "odds"] | None = None
    boundary: Any = None

    def __post_init__(self) -> None:
        if not (isinstance(self.family, type) and issubclass(self.family, Distribution)):
            raise TypeError(f"`family` must be a class such as js.Weibull, got {self.family!r}.")
        for name, value in self._options.items():
            if name not in inspect.signature(self.family.recipe).parameters:
                raise ValueError(f"{self.family.__name__} takes no `{name}`.")
            if np.ndim(value):
                object.__setattr__(self, name, tuple(np.ravel(value).tolist()))
        forms = self.recipe.forms
        object.__setattr__(self, "form", self.form or forms[0])
        if self.form not in forms:
            raise ValueError(
                f"`form` must be one of {list(forms)} for {self.family.__name__}, got "
                f"{self.form!r}." + " That one needs scale='odds'." * (self.form == "po")
            )

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"Parametric({self.family.__name__}, form={self.form!r}{options})"

    @property
    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OPTIONS if getattr(self, name) is not None}

    @property
    def recipe(self) -> Recipe:
        return _recipe(self.family, **self._options)  # type: ignore[arg-type]

    @property
    def effect(self) -> str:
        """What exp(coefficient) is."""
        return _EFFECTS[str(self.form)]

    @property
    def risk_sign(self) -> int:
        """1 if a higher predictor means a higher risk, or -1 if it means a lower one."""
        return 1 if self.form in ("ph", "po") else -1

    @property
    def has_intercept(self) -> bool:
        """Whether the main predictor has one, or the baseline has all of its own parameters."""
        return self.form in self.recipe.intercepts

    @property
    def _all_parameters(self) -> dict[str, Parameter]:
        given = (self.recipe.level, *self.recipe.parameters)
        return dict(sorted((each.name, each) for each in given if each is not None))

    @property
    def ancillary(self) -> dict[str, Parameter]:
        """The parameters with predictors of their own, in the alphabetical order of designs."""
        taken = self.recipe.level if self.has_intercept else None
        return {name: each for name, each in self._all_parameters.items() if each is not taken}

    @property
    def roles(self) -> Roles:
        recipe, parameters, anchored = self.recipe, tuple(self.ancillary.values()), None
        if recipe.anchor is not None and not self.has_intercept:
            anchored = 1 + parameters.index(recipe.level or recipe.parameters[0])
        elif recipe.anchor is not None and self.risk_sign > 0:
            anchored = 0
        powers = tuple(p.hazard if self.form == "ph" else p.time for p in parameters)
        reverse = recipe.costly or len(parameters) > _FEW_PARAMETERS
        return Roles(parameters, anchored, powers if self.form in recipe.closed else (), reverse)

    @property
    def own_parameters(self) -> dict[str, bool]:
        """The names of the family's own parameters, and whether each is positive."""
        if self.recipe.knots is not None:
            return {name: parameter.log for name, parameter in self._all_parameters.items()}
        names = (f.name for f in fields(self.family) if not f.metadata.get("static"))  # type: ignore[arg-type]
        return {name: name not in self.family.unbounded for name in names}

    def own_parameter(self, law: Distribution, name: str) -> Array:
        """One of those, from what `distribution` returned."""
        while isinstance(law, Effect):
            law = law.baseline
        if self.recipe.knots is None:
            return jnp.asarray(getattr(law, name))
        return jax.tree.leaves(law)[list(self.own_parameters).index(name)]

    def with_knots(self, params: Params) -> "Parametric":
        """The model whose knots or cuts are those of a fit, wherever other data would put them."""
        if "knots" in params:
            knots = np.asarray(params["knots"])
            return replace(self, knots=knots[1:-1], boundary=knots[[0, -1]])
        return replace(self, cuts=np.asarray(params["cuts"])) if "cuts" in params else self

    @keeps_float64
    def start(self, x: Any, y: Surv, weights: Any = None) -> "OrderedDict[str, Array]":
        """The parameters of a nearly constant hazard that gives the observed number of events."""
        dtype = float_type(x, y)
        weights = as_array(np.ones(len(y)) if weights is None else weights).astype(dtype)
        _, design, outcomes = self.arrange(self.design(x, len(y)), cast(y, dtype), weights, None)
        objective = self.objective(design, outcomes, jnp.asarray(weights))
        return objective.params(objective.start)

    @keeps_float64
    def log_likelihood(self, params: Params, x: Any, y: Surv) -> Float[Array, " rows"]:
        """Each row's log-likelihood, for `numpyro.factor` or any other use."""
        design, dtype = self.design(x, len(y)), float_type(params, x, y)
        predictors, bounds = design.predictors(params, dtype), Bounds.of(cast(y, dtype))
        return self.row_log_likelihood(design, predictors, bounds, self._knots_in(params, dtype))

    @keeps_float64
    def distribution(self, params: Params, x: Any) -> Distribution:
        """Each row's lifetime distribution, as a member of the family where it is one."""
        design, dtype = self.design(x), float_type(params, x)
        law = self._moved(design, design.predictors(params, dtype), self._knots_in(params, dtype))
        return law.simplified() if isinstance(law, Effect) else law

    def predictors(self, params: Params, x: Design) -> list[Array]:
        """Each predictor, with a value for each row or one for them all."""
        design = self.design(x)
        found = design.predictors(params, float_type(params, x))
        return [part.spread(own) for part, own in zip(design.parts.values(), found, strict=True)]

    def from_predictors(self, params: Params, x: Design, predictors: list[Array]) -> Distribution:
        """The rows' distribution at those."""
        knots = self._knots_in(params, predictors[0].dtype)
        law = self._moved(self.design(x).without_patterns(), predictors, knots)
        return law.simplified() if isinstance(law, Effect) else law

    def design(self, x: Any, rows: int | None = None) -> Design:
        """`x` as a design with a part for every ancillary parameter, checked for shape."""
        design, names = Design.of(x), list(self.ancillary)
        if unknown := set(design.ancillary) - set(names):
            raise ValueError(
                f"{self.family.__name__} has no ancillary parameter {sorted(unknown)}; "
                f"it has {names or 'none'}."
            )
        if design.strata is not None:
            raise ValueError("Only js.Cox takes `strata`. Use a factor in each predictor instead.")
        rows = len(design) if rows is None else rows
        for prefix, part in design.parts.items():
            if part.x.ndim != 2 or not (len(part) == rows or (prefix and part.constant)):
                raise ValueError(
                    f"The {prefix.replace(':', ' ')}covariates need one row for each of {rows} "
                    f"outcomes, got shape {part.x.shape}."
                )
        one_row, given = np.zeros((1, 0), bool), {}
        for name in names:
            part = design.ancillary[name] if name in design.ancillary else Design(one_row)
            given[name] = part.replace(x=one_row, rows=None) if part.constant else part
        return design.replace(ancillary=given, intercept=self.has_intercept and design.intercept)

    def arrange(
        self, x: Design, y: Surv, weights: Any, cluster: Any
    ) -> tuple["Parametric", Design, Outcomes]:
        """Place any knots, once for a whole fit."""
        knots = self.recipe.knots
        return self, x, Outcomes(y, {} if knots is None else {knots[0]: knots[1](y, weights)})

    def objective(self, x: Design, y: Outcomes, weights: Array) -> Regression:
        """The likelihood in standardised coordinates, with fast derivatives."""
        return Regression.of(self, x, y.y, weights, y.fixed)

    def _knots_in(self, params: Params, dtype: Any) -> Array | None:
        if self.recipe.knots is None:
            return None
        if (name := self.recipe.knots[0]) not in params:
            raise ValueError(f"`params` must include {name!r}, as those of a fit do.")
        return jax.lax.stop_gradient(jnp.asarray(params[name], dtype))

    def _built(self, ancillary: Sequence[Array], knots: Any) -> Distribution:
        named = dict(zip(self.ancillary, ancillary, strict=True))
        own = [named[parameter.name] for parameter in self.recipe.parameters]
        return self.recipe.build(*own, *([] if knots is None else [knots]))

    def _moved(self, design: Design, predictors: Sequence[Array], knots: Any) -> Distribution:
        parts, recipe = list(design.parts.values()), self.recipe
        main, *ancillary = (part.spread(p) for part, p in zip(parts, predictors, strict=True))
        baseline = self._built(ancillary, knots)
        if not self.has_intercept and recipe.level is not None:
            level = ancillary[list(self.ancillary).index(recipe.level.name)]
            baseline = _apply(recipe.forms[0], baseline, level)
        if self.form == "mean" and len(ancillary) == 1:
            main -= parts[1].spread(
                self._built(predictors[1:], knots).log_mean()
            )  # Once a pattern.
        elif self.form == "mean":
            main -= baseline.log_mean()
        return _apply(self.form, baseline, main)

    def row_log_likelihood(
        self, design: Design, predictors: Sequence[Array], bounds: Bounds, knots: Any
    ) -> Float[Array, " rows"]:
        """Each row's log-likelihood from its predictors."""
        law = self._moved(design, predictors, knots)
        return log_likelihood(law, bounds, self.family.has_events_at_zero)

    def proper(self, design: Design, predictors: Sequence[Array], knots: Any) -> Any:
        """Whether each row's hazard is nowhere negative, which a spline's need not be."""
        parts = list(design.parts.values())[1:]
        ancillary = [part.spread(p) for part, p in zip(parts, predictors[1:], strict=True)]
        return getattr(self._built(jax.lax.stop_gradient(ancillary), knots), "rises", True)

    def shift(self, law: Distribution, change: Array) -> Distribution:
        """A row's distribution after `change` is added to its main predictor.

        It is proportional wherever it can be, so that rows and times are evaluated separately.
        """
        if self.risk_sign < 0 and isinstance(law, PowerLaw):
            return Proportional(law, -law.power * change)
        return _apply(self.form, law, change)

    def anchor(self, ancillary: Sequence[Array], knots: Any, log_time: Array) -> Any:
        """See `Recipe.anchor`."""
        assert self.recipe.anchor is not None
        return self.recipe.anchor(self._built(ancillary, knots), log_time)


def _apply(form: Any, law: Any, change: Array) -> Distribution:
    if form == "po":
        return law.shifted(change)
    return (Proportional if form == "ph" else Accelerated)(law, change)


@functools.lru_cache(typed=True)
def _recipe(family: type[Distribution], **options: Any) -> Recipe:
    return family.recipe(**options)
