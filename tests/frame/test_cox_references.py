"""Cox fits against R's survival, and inputs that trip other software."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from tests.support import case_table, reference, table

CASES = {name: case for name, case in reference("cox").items() if "ties" in case}
HARD = reference("hard_cases")


def close(actual, desired):
    assert_allclose(actual, desired, rtol=1e-7, atol=1e-9)


def fit_case(name, robust=False):
    case, data = CASES[name], case_table(CASES[name])
    formula = case["formula"] + (f" + cluster({case['cluster']})" if case["cluster"] else "")
    return js.fit(formula, data, js.Cox(case["ties"]), weights=case["weights"], robust=robust), data


@pytest.mark.parametrize("name", CASES)
def test_estimates_and_tests_match_r(name):
    (fit, _), case = fit_case(name), CASES[name]
    assert (fit.rows, fit.events) == (case["n"], case["events"])
    close(fit.coef, case["coef"])
    close(fit.summary().std_error, case["se"])
    close(fit_case(name, robust=True)[0].summary().std_error, case["robust_se"])
    close([fit.log_likelihood, fit.null_log_likelihood], [case["loglik"], case["loglik_null"]])
    ratio = 2 * (case["loglik"] - case["loglik_null"])
    close(fit.tests().statistic, [ratio, case["wald_test"], case["score_test"]])
    close(fit.concordance, case["concordance"])


@pytest.mark.parametrize("name", CASES)
def test_baselines_and_predictions_match_r(name):
    (fit, data), baseline, wanted = fit_case(name), CASES[name]["baseline"], CASES[name]["predict"]
    close(fit.baseline().cumulative_hazard(baseline["times"]), baseline["cumhaz_at_zero"])
    patients = fit.predict(data.iloc[wanted["rows"]])
    survival = patients.survival(wanted["times"])
    close(patients.lp, wanted["lp_uncentred"])
    close(survival, wanted["survival"])
    close(survival.std_error, wanted["survival_se"])
    close(survival.interval(method="log"), [wanted["lower95"], wanted["upper95"]])
    close(patients.cumulative_hazard(wanted["times"]), wanted["cumhaz"])


@pytest.mark.parametrize("name", CASES)
def test_residuals_and_proportionality_match_r(name):
    (fit, _), wanted = fit_case(name), CASES[name]["residuals"]
    for kind in ("martingale", "deviance", "score"):
        close(fit.residuals(kind).iloc[wanted["rows"]], wanted[kind])
    schoenfeld = fit.residuals("schoenfeld").head(len(wanted["schoenfeld"]))
    close(schoenfeld.index.get_level_values("time"), wanted["schoenfeld_times"])
    close(schoenfeld.index.get_level_values("row"), wanted["schoenfeld_rows"])
    close(schoenfeld, wanted["schoenfeld"])
    for transform, zph in CASES[name]["zph"].items():
        found = fit.test_proportional_hazards(transform).summary()
        assert list(found.index) == zph["terms"]
        close(found, np.transpose([zph["chisq"], zph["df"], zph["p"]]))


@pytest.mark.parametrize(
    "name",
    [
        "cox_skewed_covariate",
        "cox_delayed_entry_curve",
        "cox_heavy_ties_row_order",
        "cox_calendar_year",
        "landmark_cluster_ties",
        "near_tied_times",
        "predict_new_frame",
    ],
)
def test_hard_cases(name):
    case, values = HARD[name], HARD[name]["values"]
    fit = js.fit(case["formula"], table(name), js.Cox())
    error = fit.summary().std_error
    found = {"coef": fit.coef, "se": error, "robust_se": error, "loglik": fit.log_likelihood}
    if "surv" in values:
        found["surv"] = fit.predict(case["surv_for"]).survival(case["surv_times"]).value[0]
    if "coef_breslow" in values:
        found["coef_breslow"] = js.fit(case["formula"], table(name), js.Cox("breslow")).coef
    if "km" in values:
        curve = js.fit("Surv(time, event) ~ 1", table(name), js.KaplanMeier())
        found["km"] = curve.survival(case["km_times"]).value[0]
    if "new_rows" in case:
        found["log_hr_row1_vs_row2"] = -np.diff(fit.predict(pd.DataFrame(case["new_rows"])).lp)[0]
    for key, value in values.items():
        close(found[key], value)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_near_ties_are_merged_in_any_unit(unit):
    data = table("near_tied_times").assign(time=lambda rows: rows.time * unit)
    close(
        js.fit("Surv(time, event) ~ x", data, js.Cox()).coef,
        HARD["near_tied_times"]["values"]["coef"],
    )


def test_other_status_codes_must_name_the_event():
    data, case = table("status_coded_1_2"), HARD["status_coded_1_2"]
    for model in (js.Cox(), js.KaplanMeier()):
        with pytest.raises(ValueError, match=r"`status`.*1, 2"):
            js.fit("Surv(time, status) ~ x", data, model)
    close(js.fit("Surv(time, status == 2) ~ x", data, js.Cox()).coef, case["values"]["coef"])
    curve = js.fit("Surv(time, status == 2) ~ 1", data, js.KaplanMeier())
    close(curve.survival(case["km_times"]).value[0], case["values"]["km"])


@pytest.mark.parametrize(
    ("name", "terms", "message"),
    [
        ("collinear_dummies", "age + site_a + site_b + site_c", "linearly dependent.*site_a"),
        ("level_without_events", "age + rare", "infinity.*are 'rare'"),
        ("all_censored", "x", "no events.*`event`"),
    ],
)
def test_fits_without_an_optimum_name_the_cause(name, terms, message):
    with pytest.raises(ValueError, match=message):
        js.fit(f"Surv(time, event) ~ {terms}", table(name), js.Cox())


@pytest.mark.parametrize(("bands", "tolerance"), [(100, 1e-6), (50, 0.1)])
def test_time_varying_effects_match_r_exactly_or_in_bands(bands, tolerance, monkeypatch):
    # coxph(Surv(time, status) ~ karno + tt(karno), veteran,
    #       tt = function(x, t, ...) x * ns(t, knots = 60, Boundary.knots = c(1, 999)))
    coef, error = (
        [-5.8560054e-2, 3.2110252e-2, -0.34291412],
        [8.4468306e-3, 6.1495487e-2, 0.18995934],
    )
    monkeypatch.setattr("jaxsurv.models.bands._EXACT_BANDS", bands)
    found = js.fit("Surv(time, status) ~ tt(karno, knots=60)", table("veteran"), js.Cox()).summary()
    assert_allclose((found.estimate - coef) / error, 0, atol=tolerance)
    assert_allclose(found.std_error, error, rtol=tolerance)
