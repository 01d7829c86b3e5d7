"""Columns whose effects the data cannot tell apart, though a prior or a penalty gives a fit."""

import numpy as np

from jaxsurv.frame.problem import Problem
from jaxsurv.messages import listing, warn

_FIRST_LOOK = 1000


def warn_of_aliasing(problem: Problem, by: str) -> None:
    """Name any constant or collinear columns, whose effects are decided `by` something else."""
    names = []
    for name, predictor in problem.specification.predictors.items():
        part = problem.x.ancillary[name] if name else problem.x
        x = part.x if part.rows is None else part.x[part.rows]
        own = np.array([term.varying is None for term in predictor.owners], bool)
        centred = not isinstance(predictor.intercept, tuple)
        if len(own) >= len(x):  # Some must then be collinear, which is what a penalty is for.
            bad = own & (np.ptp(x, axis=0) == 0)
        else:
            # Columns that are independent in some of the rows are so in all.
            bad = _aliased(x[:: max(1, len(x) // (_FIRST_LOOK + 2 * len(own)))], own, centred)
            bad = _aliased(x, own, centred) if bad.any() else bad
        names += [f"{name}:" * bool(name) + predictor.names[j] for j in np.flatnonzero(bad)]
    if names:
        warn(
            f"The terms {listing(names)} are constant or linearly dependent, so the data do not "
            f"determine their effects: {by} does. Drop one of them."
        )


def _aliased(x: np.ndarray, among: np.ndarray, centred: bool) -> np.ndarray:
    """Which columns take part in a linear combination that is 0, or if `centred` constant."""
    x, bad = x[:, among].astype(float), among.copy()
    if centred:
        x -= x[0].copy()  # So that a constant becomes exactly 0.
        x -= x.mean(axis=0)
    lengths = np.linalg.norm(x, axis=0)
    x /= np.where(lengths > 0, lengths, 1)
    values, vectors = np.linalg.eigh(x.T @ x)
    bad[among] = np.linalg.norm(vectors[:, values < 1e-12], axis=1) > 1e-3
    return bad
