"""A trial with Weibull lifetimes, analysed by two models that are right and one that is not."""

import jax
import jax.numpy as jnp

import jaxsurv as js

MODELS = {
    "Weibull": js.Parametric(js.Weibull, form="ph"),
    "Cox": js.Cox(),
    "Exponential": js.Parametric(js.Exponential, form="ph"),
}


def trial(key, scenario):
    first, second = jax.random.split(key)
    treated = jnp.arange(scenario.n) % 2
    x = jnp.column_stack([treated, jax.random.normal(first, scenario.n)])
    law = js.Proportional(js.Weibull(shape=1.5, scale=5), x @ jnp.array([scenario.effect, 0.3]))
    y = js.simulate(second, law, censoring=0.3, end=10)
    truth = {"coef[0]": scenario.effect}
    return {name: js.finding(js.maximize(model, x, y), truth) for name, model in MODELS.items()}


scenarios = {"n": [200, 500], "effect": [0, -0.2, -0.4, -0.6]}
study = js.study(trial, scenarios, replicates=10_000, seed=1)
print(study)
print("Seconds to compile and to run: {compile:.1f} and {run:.1f}".format(**study.seconds))

study.plot_zip(scenarios=[7], save="figures/study_zip.png")
study.plot_power("effect", save="figures/study_power.png")
