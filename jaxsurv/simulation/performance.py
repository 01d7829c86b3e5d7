"""Performance measures and their Monte Carlo errors (Morris, White and Crowther, 2019, table 6)."""

from typing import Any

import numpy as np

MEASURES = ("mean", "bias", "empirical_se", "model_se", "rmse", "coverage", "power")


def _mean(values: np.ndarray) -> tuple[float, float]:
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return values.mean(), error


def _root_mean(squares: np.ndarray) -> tuple[float, float]:
    mean, error = _mean(squares)
    return np.sqrt(mean), error / (2 * np.sqrt(mean)) if mean else error


def _share(holds: np.ndarray, known: Any) -> tuple[float, float]:
    share = holds.mean() if known else np.nan
    return share, np.sqrt(share * (1 - share) / len(holds))


def performance(
    null: float,
    estimate: np.ndarray,
    std_error: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    truth: np.ndarray,
) -> dict[str, float]:
    """Each measure and its error, from one term's successful replicates."""
    count, found = len(estimate), dict.fromkeys(MEASURES, (np.nan, np.nan))
    if count:
        errors, limits = estimate - truth, not np.isnan(low).any()
        # Where the truth changes between replicates, its own spread is not the estimator's.
        gaps = estimate if np.isnan(truth).any() else errors
        spread = _mean(gaps)[1] * np.sqrt(count)
        found = {
            "mean": _mean(estimate),
            "bias": _mean(errors),
            "empirical_se": (spread, spread / np.sqrt(2 * max(count - 1, 1))),
            "model_se": _root_mean(std_error**2),
            "rmse": _root_mean(errors**2),
            "coverage": _share((low <= truth) & (truth <= high), limits and gaps is errors),
            "power": _share((low > null) | (high < null), limits),
        }
    pairs = (zip((name, f"{name}_mcse"), pair, strict=True) for name, pair in found.items())
    return {name: value for pair in pairs for name, value in pair}
