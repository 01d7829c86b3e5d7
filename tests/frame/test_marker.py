"""Mixed models of a marker, against dense matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

import jaxsurv as js
from tests.support import pbc

OPTIONS = {"id": "id", "time": "t"}


def cohort(seed, spreads, subjects=25):
    rng = np.random.default_rng(seed)
    id = np.repeat(np.arange(subjects), rng.integers(1, 8, subjects))
    t, age = rng.uniform(0, 3, len(id)), rng.normal(size=subjects)[id]
    effects = (rng.normal(size=(subjects, len(spreads))) * spreads)[id]
    y = 1 + t / 2 + age + np.sum(effects * t[:, None] ** np.arange(len(spreads)), axis=1)
    return pd.DataFrame({"id": id, "t": t, "age": age, "y": y + rng.normal(size=len(id)) / 2})


def restricted_log_likelihood(data, z, covariance, variance):
    x, same = (
        np.c_[np.ones(len(data)), data.t, data.age],
        data.id.to_numpy()[:, None] == data.id.to_numpy(),
    )
    factor = np.linalg.cholesky(same * (z @ covariance @ z.T) + variance * np.eye(len(z)))
    x, y = (linalg.solve_triangular(factor, a, lower=True) for a in (x, data.y))
    squares, freedom = np.linalg.lstsq(x, y)[1][0], len(z) - 3
    logs = 2 * np.log(np.diag(factor)).sum() + np.linalg.slogdet(x.T @ x)[1]
    return -(logs + squares + freedom * np.log(2 * np.pi)) / 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "spreads", [(0,), (1, 0.3), (1, 0), (0, 0), (0, 1), (300, 30), (1, 0.3, 0)]
)
def test_no_other_variances_are_more_likely_even_on_the_boundary(spreads, seed):
    data, size = cohort(seed, spreads), len(spreads)
    fit = js.fit_marker("y ~ t + age", data, random=["1", "t", "t + I(t^2)"][size - 1], **OPTIONS)
    z = data.t.to_numpy()[:, None] ** np.arange(size)
    own = restricted_log_likelihood(
        data, z, fit.random_covariance.to_numpy(), fit.residual_variance
    )
    assert_allclose(fit.log_likelihood, own, rtol=1e-9)

    def loss(u):
        root = u[1:].reshape(size, size)
        return -restricted_log_likelihood(data, z, root @ root.T, np.exp(u[0]))

    start = np.append(np.log(fit.residual_variance), fit.result.root + 0.05 * np.eye(size))
    assert -optimize.minimize(loss, start, options={"maxiter": 30}).fun < own + 1e-7


def test_predictions_use_only_the_measured_past_of_a_new_subject():
    fit = js.fit_marker("y ~ t + age", cohort(0, (1, 0.3)), **OPTIONS)
    new = pd.DataFrame({"id": "new", "t": [2.0, 0, 3, 1], "age": 0.5, "y": [4, np.nan, np.nan, 2]})
    paths, spread = fit.predict(new), fit.random_covariance.to_numpy()
    for row, t in enumerate(new.t):
        past = new[new.t <= t].dropna()
        z, mean = np.c_[np.ones(len(past)), past.t], fit.coef.to_numpy()
        line = mean[:2] + np.array([mean[2] / 2, 0])
        noise = fit.residual_variance * np.eye(len(z))
        line += spread @ z.T @ np.linalg.solve(z @ spread @ z.T + noise, past.y - z @ line)
        assert_allclose(paths.loc[row, ["blup", "intercept", "slope"]], [line @ [1, t], *line])


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e5)])
def test_units_and_origins_do_not_matter(unit, origin):
    data = cohort(1, (1, 0.3))
    moved = data.assign(t=data.t * unit + origin, y=data.y / unit + origin)
    first, second = (
        js.fit_marker("y ~ t", each, **OPTIONS).predict(each) for each in (data, moved)
    )
    assert_allclose((second.blup - origin) * unit, first.blup, atol=1e-6)
    assert_allclose(second.slope * unit**2, first.slope, atol=1e-4)


def test_missing_values_are_counted_and_any_terms_have_a_slope():
    visits = pbc()
    with pytest.warns(js.JaxsurvWarning, match="Dropped 821 of 1945"):
        fit = js.fit_marker("log(chol) ~ ns(day, df=2) + sex", visits, id="id", time="day")
    assert fit.rows == 1124 and "821 missing" in repr(fit)
    paths = fit.predict(
        {"id": 1, "day": [0, 999.5, 1000, 1000.5], "sex": "f", "chol": [300, None, None, None]}
    )
    assert_allclose(paths.slope[2], paths.blup[3] - paths.blup[1], rtol=1e-5)
    assert_allclose(paths.intercept, paths.blup[0])


@pytest.mark.parametrize(
    ("formula", "rows", "message"),
    [
        ("y ~ t + I(2 * t)", 9, r"'I\(2 \* t\)' are constant or linearly"),
        ("y ~ t", 1, "cannot be told apart"),
        ("age ~ t", 9, "no noise"),
        ("y ~ t + offset(age)", 9, "no other special term"),
        ("y ~ t + (t | id)", 9, "on their own"),
        ("t + age", 9, "before a ~"),
    ],
)
def test_failures_name_the_cause(formula, rows, message):
    with pytest.raises(ValueError, match=message):
        js.fit_marker(formula, cohort(0, (1, 0.3)).groupby("id").head(rows), **OPTIONS)
