"""What can be checked of accelerators without one."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from tests.support import WEIBULL, simulate

X, TIME, EVENT = (a.astype(np.float32) for a in simulate())
CALLS = {
    "maximize": lambda x, t, e: js.maximize(WEIBULL, x, js.Surv(t, e), robust=True).covariance,
    "cox": lambda x, t, e: (
        js.maximize(
            js.Cox(), js.Design(x, strata=e > 2), js.Surv(t, e, t / 2), robust=True
        ).covariance
    ),
    "logistic": lambda x, t, e: (
        js.maximize(
            js.PartlyConditional(js.Logistic(5)), js.Visits(x, t.round(), x[:, 0]), js.Surv(t, e)
        ).covariance
    ),
    "mtlr": lambda x, t, e: js.maximize(js.MTLR(5), x, js.Surv(t, e)).params["weights"],
    "marker": lambda x, t, e: js.past_effects(js.reml(x, x, t, e), x, x, t, e, t),
    "nuts": lambda x, t, e: js.nuts(jax.random.key(0), WEIBULL, x, js.Surv(t, e)).params["coef"],
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_fits_lower_for_a_tpu_in_full_precision_and_without_the_host(call):
    program = jax.export.export(jax.jit(call), platforms=["tpu"])(X, TIME, EVENT).mlir_module()
    products = [line for line in program.splitlines() if "stablehlo.dot_general" in line]
    assert any("HIGHEST" in line for line in products)
    assert "python_callback" not in program and "xf64>" not in program


def test_chains_that_run_as_one_wide_batch_give_the_same_posterior(monkeypatch):
    monkeypatch.setattr("jaxsurv.numerics.batching.on_cpu", lambda: False)
    y = js.Surv(TIME, EVENT)
    draws = js.nuts(jax.random.key(0), WEIBULL, X, y, chains=5, draws=300).params["coef"]
    assert_allclose(draws.mean(axis=(0, 1)), js.maximize(WEIBULL, X, y).params["coef"], atol=0.01)
