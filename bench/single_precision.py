"""How far each model's float32 estimates are from its float64 ones, in standard errors."""

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

import jaxsurv as js

LIMITS = {10**4: 0.01, 10**6: 0.1}
FAMILIES = [
    js.Exponential,
    js.Weibull,
    js.LogNormal,
    js.LogLogistic,
    js.Gamma,
    js.GeneralizedGamma,
    js.Gompertz,
    js.GompertzMakeham,
    js.PiecewiseExponential,
    js.RoystonParmar,
]
MODELS = {family.__name__: js.Parametric(family) for family in FAMILIES} | {
    "Cox": js.Cox(),
    "Logistic": js.Logistic(5),
    "MTLR": js.MTLR([2, 4, 6, 9, 12], l2=0.001),
    "Partly conditional": js.PartlyConditional(js.Cox()),
    "Marker": None,
}


def estimates(name, rows, dtype):
    """Every estimate and its standard error."""
    rng, model = np.random.default_rng(0), MODELS[name]
    x = rng.normal(size=(rows, 5)) * [1, 10, 1, 0.01, 1] + [0, 60, 0, 0, 2000]
    x[:, 2] = x[:, 2] > 1
    risk = np.exp((x - x.mean(axis=0)) @ [0.3, 0.02, -0.5, 10, 0])
    life = js.GompertzMakeham(0.01 * risk, 0.25, 0.03 * risk).quantile(rng.random(rows))
    censoring, subject = rng.uniform(0, 30, rows), np.arange(rows) // 5
    time, event, visit = np.minimum(life, censoring), life <= censoring, np.arange(rows) % 5 / 2
    if name == "Marker":
        z = np.column_stack([np.ones(rows), visit])
        marker = x[:, 0] + (z * rng.normal(size=(rows, 2))[subject]).sum(axis=1)
        fixed = np.column_stack([z, x[:, 1:]])
        fit = js.reml(*(a.astype(dtype) for a in (fixed, z, marker)), subject)
        return np.array([fit.coef, np.sqrt(np.diag(fit.covariance))], float)
    x = x.astype(dtype)
    if name == "Partly conditional":
        x, time, event = js.Visits(x, subject, visit), time[subject * 5], event[subject * 5]
    fit = js.maximize(model, x, js.Surv(time.astype(dtype), event), covariance=True)
    with jax.enable_x64(True):
        flat = ravel_pytree([a for key, a in fit.params.items() if key not in ("cuts", "knots")])[0]
    assert fit.covariance.dtype == dtype
    return np.array([flat, np.sqrt(np.diag(fit.covariance))[: len(flat)]], float)


def gap(name, rows):
    single, double = (estimates(name, rows, dtype) for dtype in (np.float32, np.float64))
    return np.abs((single[0] - double[0]) / double[1]).max()


def main(output):
    print("\nThe largest gap between float32 and float64 estimates")
    print(f"  {'Rows':<26}" + "".join(f"{rows:<28,}" for rows in LIMITS))
    for name in MODELS:
        gaps = (output.agreement(name, gap(name, n), limit, "SE") for n, limit in LIMITS.items())
        print(f"  {name:<26}" + "".join(f"{each:<28}" for each in gaps), flush=True)
