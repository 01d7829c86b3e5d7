import os
import subprocess
import sys

import numpy as np
import pytest

import jaxsurv as js


def test_import_is_light_and_no_call_changes_a_jax_setting():
    code = """
import sys, jax, optax
before = dict(jax.config.values)
import jaxsurv as js
heavy = {"pandas", "numpyro", "matplotlib", "formulaic", "arviz_stats"} & set(sys.modules)
assert not heavy, heavy
fit = js.fit("Surv(time, event) ~ age", js.datasets.load("lung"), js.Parametric(js.Weibull))
assert fit.coef.dtype == "float64"
assert all(jax.config.values[name] == value for name, value in before.items())
assert jax.numpy.ones(1).dtype == "float32"
"""
    usual = os.environ | {"XLA_FLAGS": ""}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=usual)
    assert done.returncode == 0, done.stderr


def test_every_public_name_resolves():
    assert all(getattr(js, name) is not None for name in js.__all__)
    with pytest.raises(AttributeError):
        js.nothing  # noqa: B018


def test_colon_has_its_rows_and_ordered_categories():
    colon = js.datasets.load("colon")
    assert len(colon) == 888 and not colon.isna().any().any()
    assert list(colon.rx.cat.categories) == ["Obs", "Lev", "Lev+5FU"]
    assert colon.differ.cat.ordered and colon.extent.cat.ordered
    assert np.sum(colon.status) == 430
    with pytest.raises(ValueError, match="choose from"):
        js.datasets.load("../colon")
