"""What can be checked of accelerators without one."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from bench import single_precision
from tests.support import WEIBULL, simulate

X, TIME, EVENT = (a.astype(np.float32) for a in simulate(rows=64))
KEY, COEF, TIMES = jax.random.key(0), {"coef": np.ones(2, "f4")}, np.array([3, 6], "f4")
OTHERS = [family.__name__ for family in single_precision.FAMILIES]


def fitted(model, x, y, **options):
    """The fit, and all that is made of it."""
    result = js.maximize(model, x, y, **options)
    return result, js.finding(result), model.distribution(result.params, x).survival(5.0)


def verbs(law):
    return law.given(1.0).rmst(9.0), law.log_density(2.0), law.mean(), law.sample(KEY)


def scores(y, crank, law):
    alive, m = law[:, None].survival(TIMES), js.metrics
    found = [m.concordance(y, crank), m.concordance(y, crank, "uno"), m.auc(y, crank, TIMES)]
    found += [score(y, alive, TIMES) for score in (m.brier, m.integrated_brier, m.ipa)]
    others = m.roc(y, crank, 3.0), m.d_calibration(y, law)
    return [(s.value, s.std_error) for s in (*found, m.log_loss(y, law))], others


def trial(key, law, x):
    y = js.simulate(
        key, js.Hazard(lambda t: law.hazard(t)), censoring=0.3, entry=law, inspections=TIMES
    )
    return y, js.simulate_visits(key, law, lambda t: x * t, TIMES, association=1, noise=1, end=9)


CALLS = {
    name: lambda x, y, name=name: fitted(single_precision.MODELS[name], x, y) for name in OTHERS
} | {
    "intervals": lambda x, y: fitted(
        WEIBULL, x, js.Surv.interval(y.lower, 2 * y.upper), robust=True
    ),
    "optax": lambda x, y: js.maximize(WEIBULL, x, y, optimizer=optax.adam(0.1)),
    "derivative": lambda x, y: jax.grad(lambda x: js.maximize(WEIBULL, x, y).log_likelihood)(x),
    "cox": lambda x, y: js.maximize(
        js.Cox(), js.Design(x, strata=y.event), js.Surv(y.time, y.event, y.time / 2), robust=True
    ),
    "steps": lambda x, y: (
        verbs(js.Cox().distribution(COEF, x, js.Cox().baseline(COEF, x, y))),
        js.KaplanMeier().distribution(y).median(),
    ),
    "logistic": lambda x, y: js.maximize(
        js.PartlyConditional(js.Logistic(5)), js.Visits(x, y.time.round(), x[:, 0]), y
    ),
    "mtlr": lambda x, y: fitted(js.MTLR(5), x, y, covariance=True),
    "marker": lambda x, y: js.past_effects(
        js.reml(x, x, y.time, y.event), x, x, y.time, y.event, y.time
    ),
    "nuts": lambda x, y: js.finding(js.nuts(KEY, WEIBULL, x, y)),
    "batched": lambda x, y: js.batched(lambda y: js.maximize(js.Cox(), x, y), batch_size=2)(
        y[np.eye(2, 64, dtype=int)]
    ),
    "verbs": lambda x, y: [
        verbs(law) for law in (js.Mixture(js.Weibull(2, y.time)), js.Gamma(2, y.time))
    ],
    "metrics": lambda x, y: scores(y, x[:, 0], js.Weibull(2, jnp.exp(x[:, 0]))),
    "simulate": lambda x, y: trial(KEY, js.Weibull(2, y.time), x[:, 0]),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_it_lowers_for_cuda_and_tpu_in_full_precision_and_without_the_host(call):
    function = jax.jit(lambda x, time, event: jax.tree.leaves(call(x, js.Surv(time, event))))
    program = jax.export.export(function, platforms=["cuda", "tpu"])(X, TIME, EVENT).mlir_module()
    products = [line for line in program.splitlines() if "stablehlo.dot_general" in line]
    # Only NumPyro's own products, by which a sampler decides when to turn, may be rounded.
    assert all("HIGHEST" in line or line.count("tensor<4xf32>") == 2 for line in products)
    assert not re.search(
        r"custom_call @\S*(callback|lapack)|stablehlo\.(send|recv|infeed|outfeed)|xf64>", program
    )


@pytest.mark.parametrize("name", ["Weibull", "Cox", "Marker"])
def test_float32_estimates_are_within_a_hundredth_of_an_error_of_float64(name):
    """The benchmarks check every model, and a million rows."""
    assert single_precision.gap(name, 10**4) < 0.01


def test_chains_that_run_as_one_wide_batch_give_the_same_posterior(monkeypatch):
    monkeypatch.setattr("jaxsurv.numerics.batching.on_cpu", lambda: False)
    y = js.Surv(TIME, EVENT)
    draws = js.nuts(jax.random.key(0), WEIBULL, X, y, chains=5, draws=300).params["coef"]
    assert_allclose(draws.mean(axis=(0, 1)), js.maximize(WEIBULL, X, y).params["coef"], atol=0.01)
