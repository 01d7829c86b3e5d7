"""Functions for studies. Other processes import them too, and compile them in a moment."""

import jax
import jax.numpy as jnp

import jaxsurv as js

GRID = {"n": [6, 20], "mean": [0, 0.5]}


def normal_mean(key, scenario):
    """A t-statistic with normal limits, which fails whenever its first value is large."""
    x = scenario.mean + jax.random.normal(key, scenario.n)
    status = jnp.where(x[0] - scenario.mean > 2, js.Status.INFINITE.value, 0)
    error = x.std(ddof=1) / scenario.n**0.5
    return {"z": js.finding(x.mean(), scenario.mean, std_error=error, status=status), "x": x[:2]}


def run(grid=GRID, replicates=200, function=normal_mean, **options):
    return js.study(function, grid, replicates, **{"seed": 5, "progress": False} | options)
