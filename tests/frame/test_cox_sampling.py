"""Posteriors of Cox and partly conditional models, against their sampling distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro.distributions import Normal

import jaxsurv as js
from tests.support import pbc, table

VISITS = pbc().query("day < 3000")


def agree(posterior, estimate, tolerance):
    assert np.all(np.abs(posterior.value - estimate.value) < 0.2 * estimate.std_error)
    assert_allclose(posterior.std_error, estimate.std_error, rtol=tolerance)


def test_a_cox_posterior_carries_the_uncertainty_of_its_baseline():
    lung, times = table("lung"), [100, 365]
    arguments = "Surv(time, event) ~ age + strata(sex)", lung, js.Cox()
    post, fit = js.sample(*arguments, seed=1), js.fit(*arguments)
    assert_allclose(post.summary().sd, fit.summary().std_error, rtol=0.07)
    average = {"age": lung.age.mean(), "sex": [1, 2]}  # Here the coefficient hardly matters.
    agree(*(each.predict(average).survival(times) for each in (post, fit)), 0.07)
    agree(
        *(each.marginal(at={"sex": [1, 2]}).rmst(500).difference(1) for each in (post, fit)), 0.07
    )
    curves = post.predict(average)
    draws = curves.survival(times).draws
    assert_allclose(curves.distr[:, None].survival(np.array(times, float)), draws.mean(axis=0))
    assert_allclose(curves.distr[1].survival(100.0), draws[:, 1, 0].mean())
    reached = (curves.median().draws <= 365).astype(float)
    assert_allclose(reached, draws[..., 1] <= 0.5)
    assert_allclose(
        post.marginal(average, covariates="sampled").survival(times).draws.mean(0),
        draws.mean((0, 1))[None],
        atol=0.005,
    )


@pytest.mark.parametrize("inner", [js.Cox(), js.Logistic(730)])
def test_partly_conditional_posteriors_are_calibrated_to_the_sandwich(inner):
    model = js.PartlyConditional(inner, id="id", time="day")
    arguments = "Surv(futime, death) ~ age + log_bili", VISITS, model
    post, fit = js.sample(*arguments, seed=2), js.fit(*arguments)
    assert_allclose(post.summary().sd, fit.summary().std_error, rtol=0.08)
    assert np.all(post.summary().sd > 1.3 * np.sqrt(np.diag(fit.model_covariance)))
    patients = {"age": [40, 50, 70], "log_bili": [0, 1.5, 2]}
    agree(*(each.predict(patients).risk(730) for each in (post, fit)), 0.1)
    assert "calibrated" in repr(post) and len(post.prior_summary()) == len(post.coef)


def test_priors_and_monotonic_effects_reach_a_cox_model():
    formula, colon = "Surv(time, status) ~ nodes + mo(extent)", table("colon")
    post = js.sample(formula, colon, js.Cox(), priors={"nodes": Normal(0.5, 1e-3)}, seed=1)
    assert abs(post.coef["nodes"] - 0.5) < 0.02
    draws = post.marginal(at={"extent": colon.extent.cat.categories}).risk(1000).draws
    assert np.all(np.abs(np.sign(np.diff(draws)).sum(axis=1)) == 3)
    with pytest.raises(ValueError, match="takes `priors` instead"):
        js.sample(formula, colon, js.Cox(ridge=1))
