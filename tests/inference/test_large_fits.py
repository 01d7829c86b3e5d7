"""Fits that are large enough to run in blocks and to start on a subsample."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from tests.support import WEIBULL, flat, simulate

ROWS = 200_003


def score_and_information(p, x, time, event):
    """Written out by hand for the intercept, coefficients and log shape."""
    design, shape = np.column_stack([np.ones(len(x)), x]), np.exp(p[-1])
    z = shape * (np.log(time) - design @ p[:-1])
    total = np.exp(z)
    score = np.r_[shape * (total - event) @ design, np.sum(event * (1 + z) - total * z)]
    cross = -shape * (total * (1 + z) - event) @ design
    corner = np.sum(total * z * (1 + z) - event * z)
    return score, np.block(
        [[shape**2 * design.T * total @ design, cross[:, None]], [cross, corner]]
    )


def awkward(kind):
    x, time, event = simulate(rows=ROWS)
    if kind == "sorted":
        order = np.argsort(time)
        x, time, event = x[order], time[order], event[order]
    elif kind == "rare column in tiny units":
        x[:, 1] = 1e-9 * np.isin(np.arange(ROWS), [1, 3, 5, 7])
    elif kind == "rare level with no events in the subsample":
        x[:, 1] = np.arange(ROWS) < 60
        event[:60] = np.arange(60) == 1
    elif kind == "outlier":
        x[1, 0] = -400
    elif kind == "few events":
        event &= np.arange(ROWS) % 4000 == 1
    return x, time, event


@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "sorted",
        "rare column in tiny units",
        "rare level with no events in the subsample",
        "outlier",
        "few events",
    ],
)
def test_the_subsample_never_changes_the_answer(kind):
    x, time, event = awkward(kind)
    result = js.maximize(WEIBULL, x, js.Surv(time, event))
    assert result.converged
    score, information = score_and_information(flat(result.params), x, time, event)
    covariance = np.linalg.inv(information)
    assert score @ covariance @ score < 1e-10
    assert_allclose(flat(result.std_error), np.sqrt(np.diag(covariance)), rtol=2e-5)


def test_a_few_rows_without_events_are_noticed_among_many():
    x, time, event = simulate(rows=ROWS)
    x[:, 1], event[:2] = np.arange(ROWS) < 2, False
    result = js.maximize(WEIBULL, x, js.Surv(time, event))
    assert result.status == js.Status.INFINITE and result.culprit["coef"].tolist() == [False, True]
    x[1, 0] = np.nan
    assert js.maximize(WEIBULL, x, js.Surv(time, event)).status == js.Status.INVALID_DATA


def test_monotonic_terms_offsets_and_a_varying_shape_equal_the_weighted_small_fit():
    x, time, event = simulate(rows=400)
    x[:, 1], model = np.digitize(x[:, 1], [-1, 0, 1]), js.Parametric(js.Weibull, "ph")

    def fit(rows, **options):
        shape = js.Design(np.eye(2), intercept=(0, 1), rows=rows % 2)
        design = js.Design(x[rows], offset=rows / 400, monotonic={1: 3}, ancillary={"shape": shape})
        return js.maximize(model, design, js.Surv(time[rows], event[rows]), **options)

    large, small = (
        fit(np.repeat(np.arange(400), 500)),
        fit(np.arange(400), weights=np.full(400, 500)),
    )
    assert_allclose(flat(large.params), flat(small.params), rtol=1e-8)
    assert_allclose(flat(large.std_error), flat(small.std_error), rtol=2e-5)
