import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxsurv as js
from tests.support import COLON_FORMULA, WEIBULL, table

COLON = table("colon")


def test_the_summary_holds_wald_tests():
    fit = js.fit("Surv(time, status) ~ rx + age", COLON, WEIBULL)
    summary = fit.summary(level=0.9)
    assert list(summary) == [
        "estimate",
        "std_error",
        "statistic",
        "p_value",
        "conf_low",
        "conf_high",
    ]
    assert list(summary.index) == ["Intercept", "rx[Lev]", "rx[Lev+5FU]", "age", "shape:Intercept"]
    assert_allclose(summary.p_value, stats.chi2.sf(fit.coef**2 / np.diag(fit.covariance), 1))
    assert_allclose(summary.conf_high, stats.norm.ppf(0.95, fit.coef, summary.std_error))


def test_ratios_are_named_and_leave_out_terms_that_move_the_shape():
    aft, ph = (
        js.fit("Surv(time, status) ~ rx + age", COLON, js.Parametric(js.Weibull, form))
        for form in ("aft", "ph")
    )
    shape = np.exp(aft.coef["shape:Intercept"])
    assert_allclose(ph.ratios().hazard_ratio, aft.ratios().time_ratio ** -shape)
    assert_allclose(np.diff(ph.predict().crank), shape * np.diff(aft.predict().crank), atol=1e-10)
    varying = js.fit("Surv(time, status) ~ rx + age", COLON, WEIBULL, ancillary={"shape": "rx"})
    assert list(varying.ratios().index) == ["age"]


def test_a_monotonic_weight_at_zero_gives_the_fit_with_merged_levels():
    fit = js.fit(COLON_FORMULA, COLON, WEIBULL)
    merged = js.fit(
        COLON_FORMULA.replace("mo(differ)", 'I(differ == "poor")').replace("mo(extent)", "extent"),
        COLON,
        WEIBULL,
    )
    got, wanted = fit.summary(), merged.summary()
    assert_array_equal(got.estimate[["mo(differ)[moderate]", "mo(differ)[poor]"]], [0, 1])
    assert_allclose(fit.log_likelihood, merged.log_likelihood, rtol=1e-12)
    assert_allclose(2 * got.loc["mo(differ)"][:2], wanted.loc['I(differ == "poor")'][:2], rtol=1e-7)
    assert_allclose(
        3 * got.loc["mo(extent)"][:2], wanted.loc["extent[contiguous structures]"][:2], rtol=1e-7
    )
    assert 0 < got.conf_low["mo(extent)[muscle]"] < got.conf_high["mo(extent)[muscle]"] < 1
    assert_allclose(
        fit.predict().median().std_error, merged.predict().median().std_error, rtol=1e-6
    )


def test_monotonic_terms_take_integers_listed_levels_and_the_shape():
    data = COLON.assign(grade=COLON.extent.cat.codes + 5, text=COLON.extent.astype(str))
    wanted = js.fit(
        "Surv(time, status) ~ mo(extent)", data, WEIBULL, ancillary={"shape": "mo(differ)"}
    )
    for term in ("mo(grade)", f"mo(text, levels={list(COLON.extent.cat.categories)})"):
        got = js.fit(
            f"Surv(time, status) ~ {term}", data, WEIBULL, ancillary={"shape": "mo(differ)"}
        )
        assert_allclose(got.coef, wanted.coef)
    assert wanted.coef.index[-1] == "shape:mo(differ)[poor]"
    with pytest.raises(js.FitError, match="skip a value, list its `levels`"):
        js.fit("Surv(time, status) ~ mo(2 * grade)", data, WEIBULL)


def test_fractional_weights_get_sandwich_errors_by_default():
    fits = [
        js.fit("Surv(time, status) ~ age", COLON, WEIBULL, weights=COLON.age / c) for c in (7, 7e9)
    ]
    assert_allclose(fits[0].covariance, fits[1].covariance, rtol=1e-7)
    assert "sandwich" in repr(fits[0])
    with pytest.warns(js.JaxsurvWarning, match="With 3 clusters"):
        js.fit("Surv(time, status) ~ age + cluster(rx)", COLON, WEIBULL)


def test_left_censoring_has_two_spellings():
    data = COLON.assign(lower=np.where(COLON.status, COLON.time, np.nan))
    fits = [
        js.fit(f"Surv({y}) ~ age", data, WEIBULL)
        for y in ("time, status, type='left'", "lower, time, type='interval2'")
    ]
    assert_allclose(fits[0].coef, fits[1].coef)
    assert fits[0].events == 888


def test_a_failed_fit_raises_or_is_all_nan():
    formula = "Surv(time, status) ~ age + I(2 * age) + nodes"
    with pytest.raises(js.FitError, match=r"are 'age', 'I\(2 \* age\)'\.") as caught:
        js.fit(formula, COLON, WEIBULL)
    assert caught.value.status is js.Status.NOT_UNIQUE
    with pytest.warns(js.JaxsurvWarning, match="not unique"):
        fit = js.fit(formula, COLON, WEIBULL, strict=False)
    assert not fit.converged and fit.summary().isna().all().all() and "failed" in repr(fit)
    with pytest.raises(js.FitError, match="cannot predict"):
        fit.predict()


def test_float32_is_available_on_request():
    fits = [js.fit(COLON_FORMULA, COLON, WEIBULL, dtype=dtype) for dtype in ("float32", None)]
    assert fits[0].coef.dtype == np.float32
    assert_allclose(fits[0].coef, fits[1].coef, atol=1e-4)
    assert_allclose(*(fit.marginal().median().to_frame() for fit in fits), rtol=1e-3)


def test_a_fit_survives_pickling_and_changes_to_its_table():
    data = COLON.astype({"age": float})
    fit = js.fit("Surv(time, status) ~ rx + ns(age, df=2)", data, WEIBULL)
    wanted = fit.marginal().median().to_frame()
    data.loc[:, "age"] = 20.0
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(fit)).marginal().median().to_frame(), wanted
    )


def test_prediction_keeps_every_row_with_nan_where_a_covariate_is_missing():
    fit = js.fit(
        "Surv(time, status) ~ rx + ns(age, 3) + mo(extent) + log(nodes + 1)", COLON, WEIBULL
    )
    new = COLON.iloc[:5].set_axis(list("abcda")).astype({"age": float, "nodes": float})
    for i, name in enumerate(["rx", "age", "extent", "nodes"]):
        new.iloc[i, new.columns.get_loc(name)] = np.nan
    frame = fit.predict(new).median().to_frame()
    assert frame.row.tolist() == list("abcda") and frame.estimate.isna().tolist() == [True] * 4 + [
        False
    ]
    assert_allclose(
        frame.iloc[4, 1:].astype(float), fit.predict().median().to_frame().iloc[4, 1:].astype(float)
    )


def test_a_model_without_covariates_predicts_for_every_row():
    fit = js.fit("Surv(time, status) ~ 1", COLON, js.Parametric(js.Exponential))
    rate, rows = COLON.status.sum() / COLON.time.sum(), fit.predict(COLON.iloc[:3])
    assert_allclose(rows.hazard([0, 5]).value, np.full((3, 2), rate))
    assert_allclose(rows.distr.rate, [rate] * 3)
    assert_allclose(fit.marginal().mean().value, [1 / rate])
    assert_allclose(fit.marginal().mean().std_error, [1 / rate / np.sqrt(430)])


def test_names_stay_text_in_html():
    data = COLON.assign(group=COLON.sex.map({"Male": "<b>$m$</b>", "Female": "f"})).rename(
        columns={"age": "<i>age"}
    )
    shown = js.fit("Surv(time, status) ~ group + `<i>age`", data, WEIBULL)._repr_html_()
    assert "<b>" not in shown and "<i>" not in shown and "&lt;b&gt;" in shown
