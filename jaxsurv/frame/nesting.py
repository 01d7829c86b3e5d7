"""Whether one fitted model is a special case of another."""

from typing import Any

import numpy as np

from jaxsurv.distributions.power_law import PowerLaw
from jaxsurv.distributions.royston_parmar import RoystonParmar
from jaxsurv.models.design import Design
from jaxsurv.models.parametric import Parametric

_WITHIN = {
    "Exponential": ("Weibull", "Gamma", "Gompertz", "PiecewiseExponential"),
    "Weibull": ("GeneralizedGamma", "hazard spline"),
    "LogNormal": ("GeneralizedGamma",),
    "Gamma": ("GeneralizedGamma",),
    "LogLogistic": ("odds spline",),
    "Gompertz": ("GompertzMakeham",),
}
_WITHIN["Exponential"] += _WITHIN["Weibull"]
#: Where covariates of the first family's parameter go in the second.
_RENAMED = {
    ("Weibull", "GeneralizedGamma"): {"shape": "sigma"},
    ("LogNormal", "GeneralizedGamma"): {"sdlog": "sigma"},
}


def _kind(fit: Any) -> str:
    model = fit._specification.model
    if model.family is not RoystonParmar:
        return model.family.__name__
    scale = model.scale or "hazard"
    line = {"hazard": "Weibull", "odds": "LogLogistic"}[scale]
    return f"{scale} spline" if len(fit.knots) > 2 else line


def _has_covariates(part: Design) -> bool:
    return not part.constant


def _family_within(small: Any, large: Any) -> bool:
    models = [fit._specification.model for fit in (small, large)]
    if any(not model.family.__module__.startswith("jaxsurv.") for model in models):
        return True  # Only its author knows what a user's own family contains.
    if _kind(small) != _kind(large):
        return _kind(large) in _WITHIN.get(_kind(small), ())
    inner = small.knots if len(small.knots) > 2 or models[0].family is not RoystonParmar else ()
    return all(np.isclose(large.knots, knot, 1e-9, 0).any() for knot in inner)


def _form_within(small: Any, large: Any) -> bool:
    model, x, form = (
        small._specification.model,
        small._job.problem.x,
        large._specification.model.form,
    )
    if model.form == form or any(map(_has_covariates, x.ancillary.values())):
        return model.form == form
    alike = {"aft", "mean", *["po"] * (_kind(small) == "LogLogistic")}
    if issubclass(model.family, PowerLaw) or _kind(small) == "Weibull":
        alike.add("ph")
    return x.constant or {model.form, form} <= alike


def _columns(part: Design, rows: int, level: bool) -> tuple[np.ndarray, np.ndarray]:
    patterns = np.arange(rows) % len(part.x) if part.rows is None else part.rows
    matrix = np.asarray(part.matrix(float)).T[patterns]
    offset = np.zeros(rows) if part.offset is None else part.offset[patterns]
    return np.column_stack([np.full(rows, float(level or part.intercept is True)), matrix]), offset


def _spans(large: Design, small: Design, rows: int, level: bool) -> bool:
    """With `level`, both have a constant, be it in the baseline."""
    (basis, offset), (wanted, own) = (_columns(part, rows, level) for part in (large, small))
    basis, wanted = (
        a / np.where(a.any(axis=0), np.linalg.norm(a, axis=0), 1)
        for a in (basis, np.column_stack([wanted, own - offset]))
    )
    gaps = wanted - basis @ np.linalg.lstsq(basis, wanted)[0]
    return bool(np.linalg.norm(gaps, axis=0).max() < 1e3 * np.finfo(large.x.dtype).eps ** 0.75)


def _special(fit: Any, function: str) -> set[str]:
    predictors = fit._specification.predictors.items()
    terms = ((name, term) for name, predictor in predictors for term in predictor.terms)
    return {f"{name}:{t.label}" for name, t in terms if t.variables[0].function == function}


def why_not_nested(small: Any, large: Any) -> str | None:
    """The reason that the likelihood-ratio statistic would not be chi-square, if there is one."""
    x, wider, model = small._job.problem.x, large._job.problem.x, large._specification.model
    if _special(small, "mo") != _special(large, "mo"):
        return "a mo() term is only in one of them, and such a test is not chi-square"
    renamed, level = {}, True
    if isinstance(model, Parametric):
        if not _family_within(small, large):
            return "the first family, with its knots or cuts, is not a special case of the second"
        if not _form_within(small, large):
            return "their covariates act in different forms"
        renamed = _RENAMED.get((_kind(small), _kind(large)), {})
        level = not model.has_intercept and bool(model.roles.absorbing)
    inside = _special(small, "tt") <= _special(large, "tt") and _spans(wider, x, small.rows, level)
    for name, part in x.ancillary.items():
        other = wider.ancillary.get(renamed.get(name, name))
        if _has_covariates(part):
            inside = inside and other is not None and _spans(other, part, small.rows, False)
    return None if inside else "the first has a term or an offset that the second cannot express"
