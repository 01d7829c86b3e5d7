"""Partly conditional fits and marker models against R."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from tests.support import pbc, reference

CASES, VISITS = reference("partly_conditional"), pbc()
WEIGHTINGS = {
    "conditional_left_limit": {},
    "left_limit": {"conditional": False},
    "conditional": {"left_limit": False},
    "package_weights": {"conditional": False, "left_limit": False},
}


def fit(name, model):
    markers = "blup(log_bili) + blup(albumin)" if "smoothed" in name else "log_bili + albumin"
    wrapped = js.PartlyConditional(model, id="id", time="day")
    with warnings.catch_warnings():  # Some late visits cannot be controls, in R's fits too.
        warnings.filterwarnings("ignore", "Nobody was followed")
        return js.fit(f"Surv(futime, death) ~ ns(day, df=3) + {markers}", VISITS, wrapped)


def check(fitted, wanted, rows, horizons):
    assert_allclose(fitted.coef, wanted["coef"], atol=1e-6)
    assert_allclose(fitted.summary().std_error, wanted["cluster_se"], rtol=1e-6)
    assert_allclose(np.sqrt(np.diag(fitted.model_covariance)), wanted["naive_se"], rtol=1e-6)
    history = VISITS.drop(columns=["futime", "death"])
    assert_allclose(fitted.predict(history).risk(horizons).value[rows], wanted["risk"], rtol=1e-6)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("name", ["pbcseq_cox", "pbcseq_smoothed_cox"])
def test_cox(name, ties):
    fitted, case = fit(name, js.Cox(ties)), CASES[name]
    check(fitted, case[ties], case["rows"], case["horizons"])
    assert_allclose(fitted.log_likelihood, case[ties]["loglik"], rtol=1e-9)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("name", ["pbcseq_glm", "pbcseq_5y_glm", "pbcseq_smoothed_glm"])
def test_logistic(name, weighting):
    case, wanted = CASES[name], CASES[name]["variants"][weighting]
    model = js.Logistic(case["horizon"], **WEIGHTINGS[weighting])
    check(fitted := fit(name, model), wanted, case["rows"], case["horizon"])
    assert f"{len(VISITS) - wanted['n_rows']} rows are censored before" in repr(fitted)
    id, day, end, death = VISITS[["id", "day", "futime", "death"]].to_numpy().T
    visits, y = js.Visits(day[:, None], id, day), js.Surv(end, death)
    weights = js.PartlyConditional(model).records(visits, y, None, None).weights
    assert_allclose(weights[case["rows"]], wanted["weight"], rtol=1e-9)
    assert_allclose(weights.sum(), wanted["sum_weights"], rtol=1e-9)


@pytest.mark.parametrize("marker", ["log_bili", "albumin"])
def test_marker_models(marker):
    case, wanted = CASES[f"pbcseq_blup_{marker}"], CASES[f"pbcseq_blup_{marker}"]["converged"]
    model = js.fit_marker(f"{marker} ~ years", VISITS, id="id", time="day")
    assert_allclose(model.coef, wanted["fixed"], atol=1e-7)
    assert_allclose(model.summary().std_error, wanted["fixed_se"], rtol=1e-6)
    assert_allclose(model.random_covariance, wanted["D"], atol=1e-7)
    assert_allclose(model.residual_variance, wanted["sigma2"], rtol=1e-6)
    assert_allclose(model.log_likelihood, wanted["reml_loglik"], rtol=1e-10)
    paths = model.predict(VISITS)
    assert_allclose(paths.blup[case["rows"]], wanted["blup"], atol=1e-6)
    assert_allclose(paths.blup.mean(), wanted["mean_blup_all_rows"], atol=1e-6)
    lines = np.add(wanted["fixed"], wanted["random_effects"])
    assert_allclose(paths[["intercept", "slope"]].loc[case["rows"]], lines, atol=1e-6)
