"""What holds for every model: invariances, and what becomes of untidy or degenerate data."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from tests.support import WEIBULL

ROWS, TIMES = 150, np.array([3.0, 6.0])
#: Each takes the unit of time, in which its own settings are given.
MODELS = {
    "weibull": lambda unit: WEIBULL,
    "log-normal": lambda unit: js.Parametric(js.LogNormal),
    "gompertz": lambda unit: js.Parametric(js.Gompertz),
    "piecewise": lambda unit: js.Parametric(js.PiecewiseExponential, cuts=[4 * unit]),
    "spline": lambda unit: js.Parametric(
        js.RoystonParmar, knots=[5 * unit], boundary=[unit, 15 * unit]
    ),
    "cox": lambda unit: js.Cox("breslow"),
    "kaplan-meier": lambda unit: js.KaplanMeier(),
    "mtlr": lambda unit: js.MTLR(list(unit * np.array([2, 4, 8.0])), l2=0.1),
    "logistic": lambda unit: js.Logistic(list(TIMES * unit)),
    "visits": lambda unit: js.PartlyConditional(js.Cox("breslow"), id="id", time="day"),
}
NEW = pd.DataFrame({"a": [-1.0, 0.5], "g": ["q", "p"], "id": [0, 1], "day": 0.0})
each_model = pytest.mark.parametrize("name", MODELS)
each_seed = pytest.mark.parametrize("seed", range(2))


def cohort(seed=0):
    rng = np.random.default_rng(seed)
    a, g = rng.normal(size=ROWS), rng.choice(["p", "q"], ROWS)
    life, end = 8 * rng.weibull(1.5, ROWS) * np.exp(0.3 * a), rng.uniform(2, 30, ROWS)
    outcome = {"time": np.minimum(life, end), "event": (life <= end) * 1}
    others = {"id": np.arange(ROWS), "day": 0.0, "w": rng.integers(1, 4, ROWS)}
    return pd.DataFrame({"a": a, "g": g, **outcome, **others})


def fit(name, data, terms="a + g", outcome="Surv(time, event)", unit=1, **options):
    terms = "g" if name == "kaplan-meier" and terms == "a + g" else terms
    return js.fit(f"{outcome} ~ {terms}", data, MODELS[name](unit), **options)


def risks(fitted, new=NEW, unit=1):
    estimate = fitted.predict(new).risk(TIMES * unit)
    return np.array([estimate.value, estimate.std_error])


@each_model
@each_seed
def test_the_order_of_rows_and_columns_and_the_kind_of_table_do_not_matter(name, seed):
    data = cohort(seed)
    other = data.sample(frac=1, random_state=seed).iloc[:, ::-1].assign(notes="-")
    assert_allclose(risks(fit(name, pl.from_pandas(other).lazy())), risks(fit(name, data)), 1e-5)


@each_model
@pytest.mark.parametrize(("unit", "scale"), [(1e-9, 1e9), (1e9, 1e-9)])
def test_units_do_not_matter(name, unit, scale):
    data = cohort()
    other = fit(name, data.assign(time=data.time * unit, a=data.a * scale), unit=unit)
    assert_allclose(risks(other, NEW.assign(a=NEW.a * scale), unit), risks(fit(name, data)), 1e-5)


@each_model
@each_seed
def test_whole_weights_are_repeated_rows_and_a_weight_of_0_is_no_row(name, seed):
    data = cohort(seed).assign(w=lambda rows: rows.w - 1)
    repeated = data.loc[data.index.repeat(data.w)].assign(id=lambda rows: np.arange(len(rows)))
    found = risks(fit(name, data, weights="w")), risks(fit(name, repeated))
    # These two always have sandwich errors, in which a weighted row is one unit.
    parts = 1 if name in ("logistic", "visits") else 2
    assert_allclose(*(each[:parts] for each in found), rtol=1e-5)


@pytest.mark.parametrize("name", list(MODELS)[:7])
@each_seed
def test_splitting_a_row_in_two_changes_nothing(name, seed):
    data = cohort(seed)
    middle = data.time * np.random.default_rng(seed).uniform(0.1, 0.9, ROWS)
    split = pd.concat([data.assign(start=0.0, time=middle, event=0), data.assign(start=middle)])
    found = fit(name, split, outcome="Surv(start, time, event)")
    assert_allclose(risks(found), risks(fit(name, data)), rtol=1e-5)


def spoilt(name, value):
    data = cohort().astype({name: object})
    data.loc[2, name] = value
    return data


@each_model
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (spoilt("g", "n/a"), r"`g` has text that looks like a missing value in row 3 .*na_values"),
        (spoilt("g", "P"), "`g` has levels that differ only in case"),
        (spoilt("time", "4,5"), r"`time` must hold numbers.* row 3 "),
        (spoilt("time", -2.0), r"`time` is negative.* row 3 "),
        (spoilt("time", np.inf), r"`time`.* row 3 "),
        (spoilt("event", 2), r"`event`.* row 3 "),
        (spoilt("w", -1), r"`w`.* row 3 "),
        (cohort().assign(event=lambda d: d.event + 1), "== 2"),
        (cohort().assign(event=lambda d: np.where(d.event, "dead", "alive")), "`event`"),
        (cohort().assign(time=lambda d: pd.to_timedelta(d.time, "D")), "`time` holds durations"),
        (cohort().assign(time=pd.Timestamp(2020, 1, 1).date()), "`time` holds dates"),
    ],
    ids=range(11),
)
def test_ambiguous_columns_are_named(name, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(name, data, weights="w")


@each_model
def test_wholly_empty_rows_are_dropped_with_a_warning(name):
    with pytest.warns(js.JaxsurvWarning, match="Dropped 2 of 152 rows"):
        found = fit(name, cohort().reindex(range(-1, ROWS + 1)))
    assert_allclose(risks(found), risks(fit(name, cohort())), rtol=1e-9)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "kaplan-meier"])
@pytest.mark.parametrize(("column", "terms"), [(3.0, "'c'"), (2 * cohort().a + 1, "'a', 'c'")])
def test_constant_and_collinear_columns_are_named(name, column, terms):
    with warnings.catch_warnings(action="error"), pytest.raises((Warning, js.FitError)) as caught:
        fit(name, cohort().assign(c=column), "a + c")
    assert caught.match("constant or linearly dependent") and caught.match(f"{terms}(\\.$| are)")


@pytest.mark.parametrize("name", ["weibull", "cox"])
def test_a_posterior_names_columns_that_only_its_prior_determines(name):
    data = cohort().assign(c=lambda rows: 1 - rows.a)
    with pytest.warns(js.JaxsurvWarning) as caught:
        js.sample("Surv(time, event) ~ a + c", data, MODELS[name](1), draws=400, progress=False)
    assert "'a', 'c' are constant or linearly dependent" in str(caught[0].message)


@pytest.mark.parametrize("name", ["weibull", "piecewise", "cox", "visits"])
def test_a_level_without_events_is_named_and_one_row_is_too_few(name):
    data = cohort()
    with pytest.raises(js.FitError, match=r"level has no events.*'g\[q\]'\.$"):
        fit(name, data.assign(event=data.event * (data.g == "p")))
    with pytest.raises(ValueError, match=r"too few for this model \(rows: 1|one subject"):
        fit(name, data[data.event == 1][:1], "a")


@pytest.mark.parametrize(
    ("terms", "column", "message"),
    [
        ("C(x)", np.resize(["a", "A", "b"], ROWS), "differ only in case"),
        ("a + strata(x)", np.resize(["a", "b", "?"], ROWS), "looks like a missing value"),
        ("a + cluster(x)", [f"{'pP'[i % 2]}{i // 2}" for i in range(ROWS)], "differ only in case"),
        ("x", [f"{i % 40} mg" for i in range(ROWS)], "read like measurements or dates"),
    ],
)
def test_text_is_checked_in_every_role_unless_it_is_categorical(terms, column, message):
    with pytest.raises(ValueError, match=message):
        fit("cox", cohort().assign(x=column), terms)
    assert fit("cox", cohort().assign(x=pd.Categorical(column), event=1), terms).converged
