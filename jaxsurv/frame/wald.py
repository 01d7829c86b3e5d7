"""Wald tests of whole terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxsurv.frame.likelihoods import refuse_penalised
from jaxsurv.frame.report import chi_square_table
from jaxsurv.messages import listing
from jaxsurv.nonparametric.score_tests import chi_square


def wald_test(self: Any, *terms: str) -> pd.DataFrame:
    """Chi-square tests that all coefficients of a term are 0, from the fit's `covariance`.

    A factor that takes the place of the intercept, as in `0 + rx`, is tested for equal levels.

    Args:
        terms: Terms or coefficients to test together, such as `"rx", "shape:rx"`. By default each
            term is tested by itself.
    """
    refuse_penalised(self, "A Wald test")
    self._parameters()  # Refuses a fit that failed.
    rows = _contrasts(self._specification)
    groups: dict[str, Sequence[str]] = {" + ".join(terms): terms}
    if not terms:
        groups = {term: [term] for term in rows}
    known = dict(zip(self._terms, np.eye(len(self._terms))[:, None], strict=True)) | rows
    if unknown := [term for term in terms if term not in known]:
        raise ValueError(f"The fit has no term {listing(unknown)}; it has {listing(rows)}.")
    coef, covariance, tests = self.coef.to_numpy(), self.covariance.to_numpy(), {}
    for name, members in groups.items():
        matrix = np.vstack([known[member] for member in members])
        used = matrix.any(axis=0)
        matrix, variance = matrix[:, used], covariance[np.ix_(used, used)]
        tests[name] = chi_square(matrix @ coef[used], matrix @ variance @ matrix.T)
    return chi_square_table(tests, "term")


def _contrasts(specification: Any) -> dict[str, np.ndarray]:
    parameters, positions = specification.parameters, dict[str, list[int]]()
    for position, parameter in enumerate(parameters):
        if parameter.term is not None and not parameter.is_weight:
            positions.setdefault(parameter.prefix + parameter.term.label, []).append(position)
    contrasts = {}
    for name, own in positions.items():
        rows, first = np.eye(len(parameters))[own], parameters[own[0]]
        levels = specification.predictors[first.prefix[:-1]].stand_ins
        contrasts[name] = (
            np.diff(rows, axis=0) if first.name[len(first.prefix) :] in levels else rows
        )
    return contrasts
