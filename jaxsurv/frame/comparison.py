"""Several models of the same rows, side by side."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, softmax

from jaxsurv.frame.fitting import Fit
from jaxsurv.frame.likelihoods import check_comparable, refuse_pseudo_likelihood
from jaxsurv.frame.nesting import why_not_nested
from jaxsurv.frame.sampling import Posterior


def _named(given: tuple[Any, ...]) -> dict[str, Any]:
    """By the user's names; or else by their models, and by their formulas where those differ."""
    if len(given) == 1 and isinstance(given[0], Mapping) and not hasattr(given[0], "formula"):
        return dict(given[0])
    fits = given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
    if not all(isinstance(fit, Fit | Posterior) for fit in fits):
        return dict(zip(map(str, itertools.count(1)), fits, strict=False))
    models = [str(fit.model) for fit in fits]
    terms = ["; ".join(fit._formulas).partition("~")[2].strip() for fit in fits]
    if len({*models}) == len(fits):
        return dict(zip(models, fits, strict=True))
    names = terms if len({*models}) == 1 else list(map("{} ~ {}".format, models, terms))
    if len({*names}) < len(fits):
        names = [f"{number}: {name}" for number, name in enumerate(names, 1)]
    return dict(zip(names, fits, strict=True))


def _kind(fits: Mapping[str, Any], *kinds: type) -> type:
    for kind in kinds:
        if len(fits) > 1 and all(isinstance(fit, kind) for fit in fits.values()):
            return kind
    wanted = "two or more regression fits" + ", or two or more posteriors" * (len(kinds) > 1)
    raise TypeError(f"This needs {wanted}; got {[type(fit).__name__ for fit in fits.values()]}.")


def compare(*fits: Any) -> pd.DataFrame:
    """One table of models of the same rows, with the best first.

    Fits are compared by AIC and BIC. `weight` is Akaike's. Posteriors are compared by PSIS-LOO,
    where `elpd_diff` is the gap to the best, and `se_diff` its paired standard error.

    Args:
        fits: Two or more fits or posteriors, or one dict of them by name.
    """
    named = _named(fits)
    if _kind(named, Fit, Posterior) is Posterior:
        check_comparable(named)
        return _by_loo({name: posterior.loo() for name, posterior in named.items()})
    rows = {n: (f.degrees_of_freedom, f.log_likelihood, f.aic, f.bic) for n, f in named.items()}
    check_comparable(named)
    index = pd.Index(rows, name="model")
    table = pd.DataFrame(rows.values(), index, ["df", "log_likelihood", "aic", "bic"])
    gap = table.aic - table.aic.min()
    weight = softmax(-gap.fillna(np.inf) / 2)
    return table.assign(aic_diff=gap, weight=weight).sort_values("aic", kind="stable")


def _by_loo(results: Mapping[str, Any]) -> pd.DataFrame:
    best = max(results.values(), key=lambda each: each.elpd_loo)
    rows = [
        (own.elpd_loo, own.se, own.p_loo, *own.difference(best), own.pareto_k.max())
        for own in results.values()
    ]
    columns = ["elpd_loo", "se", "p_loo", "elpd_diff", "se_diff", "max_pareto_k"]
    table = pd.DataFrame(rows, pd.Index(results, name="model"), columns)
    return table.sort_values("elpd_loo", ascending=False, kind="stable")


def likelihood_ratio_test(*fits: Any) -> pd.DataFrame:
    """Test each fit against the next smaller one, which must be a special case of it.

    Where the larger adds a parameter that is 0 in the smaller and cannot be negative, as Makeham's
    constant, the p-value is that of an equal mixture of two chi-square laws (Self and Liang, 1987).

    Args:
        fits: Two or more fits to the same rows in any order, or one dict of them by name.
    """
    named = _named(fits)
    _kind(named, Fit)
    for name, fit in named.items():
        refuse_pseudo_likelihood(fit, "A likelihood-ratio test")
        if fit._job.robust or not fit.converged:
            why = "has sandwich errors. Use wald_test()" if fit.converged else "did not converge"
            raise ValueError(f"A likelihood-ratio test does not hold, because {name!r} {why}.")
    check_comparable(named)
    ordered = sorted(named.items(), key=lambda each: each[1].degrees_of_freedom)
    tests = [(np.nan,) * 3] + [_test(*pair) for pair in itertools.pairwise(ordered)]
    rows = [
        (fit.degrees_of_freedom, fit.log_likelihood, *test)
        for (_, fit), test in zip(ordered, tests, strict=True)
    ]
    columns = ["parameters", "log_likelihood", "statistic", "df", "p_value"]
    return pd.DataFrame(rows, pd.Index(dict(ordered), name="model"), columns)


def _test(smaller: tuple[str, Fit], larger: tuple[str, Fit]) -> tuple[float, int, float]:
    (first, small), (second, large) = smaller, larger
    df = large.degrees_of_freedom - small.degrees_of_freedom
    statistic = 2 * (large.log_likelihood - small.log_likelihood)
    noise = 100 * np.finfo(large._specification.dtype).eps ** 0.75 * abs(large.log_likelihood)
    reason = why_not_nested(small, large) if df else "they have the same number of parameters"
    if reason is None and statistic < -noise:
        reason = "the second has the lower likelihood"
    if reason is not None:
        raise ValueError(f"{first!r} is not nested in {second!r}: {reason}. Use js.compare.")
    if len(large._vanishing) > len(small._vanishing):
        statistic = statistic if statistic > noise else 0.0
        fewer = chdtrc(df - 1, statistic) if df > 1 else float(statistic == 0)
        return statistic, df, (chdtrc(df, statistic) + fewer) / 2
    return max(statistic, 0), df, chdtrc(df, max(statistic, 0))
