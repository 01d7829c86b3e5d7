"""Data and independent calculations that several test files use."""

import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro.distributions import Gamma, Normal
from scipy import stats

import jaxsurv as js

DATA = Path(__file__).parent / "data"
ROOT = DATA.parent.parent
WEIBULL = js.Parametric(js.Weibull)
COLON_FORMULA = "Surv(time, status) ~ rx + sex + age + nodes + mo(differ) + adhere + mo(extent)"
ARMS = ["Obs", "Lev", "Lev+5FU"]


def reference(name):
    return json.loads((DATA / f"{name}.json").read_text())


def table(name):
    if (DATA / f"{name}.csv").exists():
        return pd.read_csv(DATA / f"{name}.csv")
    return js.datasets.load(name)


def simulate(seed=0, rows=300, columns=2, shape=1.4):
    """Covariates, times and event indicators from a Weibull with coefficients of 0.4."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    lifetime = 10 * rng.weibull(shape, rows) * np.exp(0.4 * x.sum(axis=1))
    censoring = rng.exponential(30, rows)
    return x, np.minimum(lifetime, censoring), lifetime <= censoring


def scipy_log_likelihood(time, event, shape, scale):
    law = stats.weibull_min(shape, scale=scale)
    return np.where(event, law.logpdf(time), law.logsf(time))


def flat(params):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)])


def sample_colon(by_arm, seed=1, **options):
    shape_prior = {"shape:coef": Normal(0, 0.5)} if by_arm else {"shape": Gamma(0.01, 0.01)}
    return js.sample(
        COLON_FORMULA,
        table("colon"),
        js.Parametric(js.Weibull, form="mean"),
        ancillary={"shape": "0 + rx"} if by_arm else None,
        priors={"coef": Normal(0, 2.5), **shape_prior},
        seed=seed,
        **{"progress": False} | options,
    )


colon_posterior = functools.cache(sample_colon)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class OwnLogLogistic(js.Distribution):
    """A family from outside the package, which names its ancillary parameter."""

    shape: float
    scale: float

    ancillary = ("shape",)

    @classmethod
    def standard(cls, log_shape):
        return cls(jnp.exp(log_shape), 1.0)

    def log_hazard(self, time):
        return jnp.log(self.shape / time) + jax.nn.log_sigmoid(self._logit(time))

    def cumulative_hazard(self, time):
        return jax.nn.softplus(self._logit(time))

    def _logit(self, time):
        return self.shape * jnp.log(time / self.scale)


@js.family
class OwnWeibull(js.Distribution):
    """A family from outside the package, which defines only what it must."""

    power: float
    scale: float

    def hazard(self, time):
        return self.power / self.scale * (time / self.scale) ** (self.power - 1)


def case_table(case):
    """The rows of a reference case, with the made-up weights `w`."""
    data = table(case["data"])
    data = data.assign(w=np.resize([0.5, 1, 1.5, 2], len(data)))
    if case["data"] == "mgus2":
        data = data.assign(etime=data.ptime.where(data.pstat == 1, data.futime), cause=data.pstat)
    return data.dropna(subset=re.findall(r"is\.na\((.*?)\)", case["filter"])).reset_index(drop=True)


def pbc():
    visits = table("pbcseq")
    return visits.assign(log_bili=np.log(visits.bili), years=visits.day / 365.25)


def messy_cohort(seed, rows=60, entry=True):
    """Heavy ties, delayed entry, strata, weights and clusters together."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    time = np.ceil(rng.exponential(6 * np.exp(-0.5 * x[:, 0])))
    columns = {
        "start": np.floor(time * rng.random(rows) * (rng.random(rows) < 0.5) * entry),
        "time": time,
        "event": rng.random(rows) < 0.7,
        "a": x[:, 0],
        "b": x[:, 1],
        "site": rng.integers(2, size=rows),
        "id": rng.integers(rows // 3, size=rows),
        "w": rng.uniform(0.5, 2, rows),
    }
    return pd.DataFrame(columns)


def crossing(seed, rows):
    """A treatment whose hazard starts high and ends low, with its true curves."""
    rng = np.random.default_rng(seed)
    arm, age = rng.integers(2, size=rows), rng.normal(size=rows)
    law = js.Weibull(np.where(arm, 0.7, 2.0), 10 * np.exp(-0.2 * age))
    life, censoring = law.quantile(rng.random(rows)), rng.uniform(0, 50, rows)
    outcome = {"time": np.minimum(life, censoring), "event": life <= censoring}
    return pd.DataFrame({"arm": arm, "age": age, **outcome}), law


def curved(seed, rows):
    """Features, and outcomes whose risk is not linear in them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 4))
    life = rng.weibull(2, rows) * np.exp(0.6 * x[:, 0] * x[:, 1] - 0.3 * x[:, 2] ** 2)
    censoring = rng.exponential(3, rows)
    return x, js.Surv(np.minimum(life, censoring), life <= censoring)
