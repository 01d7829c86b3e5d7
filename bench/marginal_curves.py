"""Averaged survival and hazard on colon. An answer is both, as draws x arms x times."""

import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np

from bench.colon_posterior import posterior
from bench.harness import interleave, measure

ARMS = ["Obs", "Lev", "Lev+5FU"]


def load(path, times):
    return pickle.loads(Path(path).read_bytes()), np.linspace(23, 3329, times)


def with_jaxsurv(path, times):
    post, days = load(path, times)

    def call():
        arms = post.marginal(at={"rx": ARMS})
        return arms.survival(days).draws, arms.hazard(days).draws

    return measure(call)


def with_numpy(path, times):
    """A loop over draws, with one exponential for each row and time, and matrix products."""
    from scipy.special import gammaln

    post, days = load(path, times)
    x = np.asarray(post.design().x)
    plain, levels = x[:, [2, 3, 4, 6]], x[:, [5, 7]].astype(int).T
    draws = {name: a.reshape(-1, *a.shape[2:]) for name, a in post.result.params.items()}
    share = np.full(len(x), 1 / len(x))

    def call():
        result = np.empty((2, len(draws["coef"]), len(ARMS), times))
        for d, coef in enumerate(draws["coef"]):
            eta = draws["intercept"][d] + plain @ coef[[2, 3, 4, 6]]
            for j, level in zip((5, 7), levels, strict=True):
                weights = draws[f"simplex[{j}]"][d]
                eta += coef[j] * len(weights) * np.append(0, weights.cumsum())[level]
            for arm, shape in enumerate(np.exp(draws["shape:coef"][d])):
                rate = np.exp(-shape * (eta + [0, *coef[:2]][arm] - gammaln(1 + 1 / shape)))
                alive = np.multiply.outer(-(days**shape), rate)
                np.exp(alive, out=alive)
                survival = alive @ share
                hazard = shape * days ** (shape - 1) * (alive @ (share * rate)) / survival
                result[:, d, arm] = survival, hazard
        return result

    return measure(call)


def main(output, draws, times):
    output.heading(
        f"Marginal survival and hazard, {draws} draws x 3 arms x 888 rows x {times} times"
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / "posterior.pickle"
        path.write_bytes(pickle.dumps(posterior(1, draws=draws // 4)))
        ours, loop = interleave([with_jaxsurv, with_numpy], str(path), times)
    output.row("jaxsurv", ours, f"the whole block would be {draws * 3 * 888 * times * 8e-6:.0f} MB")
    gap = np.abs(ours.answer / loop.answer - 1).max()
    output.row("NumPy loop over draws", loop, output.agreement("NumPy", gap, 1e-8, "relative"))
    output.target("against NumPy", loop.time / ours.time, 10)
