"""Whether fits have likelihoods, and whether those can be compared."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxsurv.models.cox import Cox
from jaxsurv.models.logistic import Logistic
from jaxsurv.models.mtlr.model import MTLR


def refuse_penalised(fit: Any, what: str) -> None:
    model = fit._specification.model
    if any(getattr(model, name, 0) != 0 for name in ("ridge", "l2", "smoothness")):
        raise ValueError(
            f"{what} does not hold for a penalised fit, as {model} is. Fit it without the penalty, "
            "or compare models on rows that they were not fitted to."
        )


def refuse_pseudo_likelihood(fit: Any, what: str) -> None:
    """Refuse a fit whose objective is not the probability of its data."""
    refuse_penalised(fit, what)
    specification = fit._specification
    if specification.history is not None or isinstance(specification.model, Logistic):
        raise ValueError(
            f"{what} needs a likelihood, but the rows of {fit.model} are dependent or reweighted. "
            "Use wald_test()."
        )
    if fit._fractional:
        raise ValueError(
            f"{what} needs a likelihood, but these weights are not counts. Use wald_test(); or if "
            "they are frequencies, fit with robust=False."
        )


def _terms_of_likelihood(fit: Any) -> tuple[str, Any]:
    model = fit._specification.model
    if isinstance(model, Cox):
        return "a partial likelihood", (model.efron, fit._job.problem.x.strata)
    if isinstance(model, MTLR):
        return "a likelihood of intervals", np.array(fit._specification.cuts)
    return "a full likelihood", None


def _same(one: Any, other: Any) -> bool:
    leaves = (jax.tree.leaves(each, lambda a: a is None) for each in (one, other))
    return all(np.array_equal(a, b) for a, b in zip(*leaves, strict=True))


def _outcomes(fit: Any) -> Any:
    y, weights = fit._job.problem.y, fit._population.weights
    entry = np.zeros(len(y)) if y.entry is None else y.entry
    return y.lower, y.upper, entry, np.ones(len(y)) if weights is None else weights


def same_outcomes(one: Any, other: Any) -> bool:
    """Whether two fits have the same outcomes and weights, row by row."""
    return _same(_outcomes(one), _outcomes(other))


def check_comparable(fits: Mapping[str, Any]) -> None:
    """Refuse fits that do not give the probability of the same thing."""
    (first, base), *others = fits.items()
    for name, fit in others:
        if not same_outcomes(base, fit):
            raise ValueError(
                f"{first!r} and {name!r} were fitted to other outcomes or weights ({base.rows} and "
                f"{fit.rows} rows). Use the same rows in the same order, and drop the incomplete "
                "ones first."
            )
        (kind, details), (own_kind, own_details) = map(_terms_of_likelihood, (base, fit))
        if kind != own_kind:
            raise ValueError(f"{first!r} has {kind} and {name!r} {own_kind}; they do not compare.")
        if not _same(details, own_details):
            raise ValueError(
                f"{first!r} and {name!r} differ in their strata, rule for ties or cuts, so their "
                "likelihoods do not compare."
            )
