"""Fits against R's survival and flexsurv, and inputs that trip other software."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from tests.support import ARMS, WEIBULL, reference, table

CASES, HARD, FORMULAS = map(reference, ("parametric", "hard_cases", "formulas"))
MODELS = {
    "weibull": WEIBULL,
    "weibullPH": js.Parametric(js.Weibull, "ph"),
    "exponential": js.Parametric(js.Exponential),
    "exp": js.Parametric(js.Exponential, "ph"),
    **dict.fromkeys(["lognormal", "lnorm"], js.Parametric(js.LogNormal)),
    **dict.fromkeys(["loglogistic", "llogis"], js.Parametric(js.LogLogistic)),
    "gamma": js.Parametric(js.Gamma),
    "gengamma": js.Parametric(js.GeneralizedGamma),
    "gompertz": js.Parametric(js.Gompertz),
    "makeham": js.Parametric(js.GompertzMakeham),
    "hazard": js.Parametric(js.RoystonParmar),
    "odds": js.Parametric(js.RoystonParmar, knots=1, scale="odds"),
}
FILTERS = {
    "lung_cluster": "inst == inst",
    "lung_left_only": "upper == upper and (lower == 0 or lower == upper)",
}


def fit_case(name):
    case, data = CASES[name], table(CASES[name]["data"])
    data = data.assign(w=np.resize([0.5, 1, 1.5, 2], len(data)))
    data = data.query(FILTERS[name]) if name in FILTERS else data
    formula = case["formula"] + (" + cluster(inst)" if case.get("cluster") else "")
    options = {key: case.get(key) for key in ("ancillary", "weights")}
    if case["dist"] == "makeham":  # Its covariate acts on alpha alone.
        formula, options["ancillary"] = formula.replace("~ sex", "~ 1"), {"alpha": "sex"}
    model = MODELS[case.get("spline_scale", case["dist"])]
    return js.fit(formula, data, model, robust="robust_se" in case, **options), data


def our_term(name, dist):
    """Our name for one of R's estimates, and the sign that turns one into the other."""
    sign = -1 if dist == "gamma" and name != "shape" else 1
    if name in ("scale", "rate", "(Intercept)", "meanlog", "mu", "gamma0"):
        return "Intercept", sign
    if name == "log(sigma)":
        return ("sdlog:Intercept", 1) if dist == "lognormal" else ("shape:Intercept", -1)
    if re.fullmatch(r"shape|sdlog|sigma|Q|alpha|beta|lambda|gamma\d", name):
        return f"{name.replace('lambda', 'makeham')}:Intercept", 1
    if name.startswith("shape("):
        return f"shape:{name[6:-1]}", 1
    return "alpha:" * (dist == "makeham") + name, sign


@pytest.mark.parametrize("name", CASES)
def test_fits_and_predictions_match_r(name):
    (fit, data), case = fit_case(name), CASES[name]
    ours = {term.replace("[", "").replace("]", ""): term for term in fit.coef.index}
    names, sign = zip(*(our_term(term, case["dist"]) for term in case["names"]), strict=True)
    terms, sign = [ours[term] for term in names], np.array(sign)
    assert fit.converged and fit.rows == case["n"] and len(terms) == len(fit.coef)
    assert np.abs((sign * fit.coef[terms] - case["estimate"]) / case["se"]).max() < 1e-5
    assert_allclose(fit.log_likelihood, case["loglik"], rtol=1e-10)
    assert_allclose(np.sqrt(np.diag(fit.model_covariance.loc[terms, terms])), case["se"], rtol=1e-4)
    assert_allclose(fit.summary().std_error[terms], case.get("robust_se", case["se"]), rtol=1e-4)
    if "log_time_knots" in case:
        assert_allclose(np.log(fit.result.params["knots"]), case["log_time_knots"], rtol=1e-12)
    if wanted := case.get("predict"):
        rows = fit.predict(data.iloc[wanted["rows"]])
        for verb in {"survival", "hazard", "quantile"} & set(wanted):
            got = getattr(rows, verb)(wanted["p" if verb == "quantile" else "times"])
            assert_allclose(got.value, wanted[verb], rtol=1e-6)
            assert_allclose(got.std_error, wanted[f"{verb}_se"], rtol=1e-4)
        assert "lp" not in wanted or np.allclose(rows.lp, wanted["lp"], rtol=1e-7)


@pytest.mark.parametrize("name", ["colon_standardised_ph", "colon_standardised_shape_rx"])
@pytest.mark.parametrize("verb", ["survival", "hazard", "rmst", "quantile"])
def test_standardised_curves_match_r(name, verb):
    case, arms = CASES[name], fit_case(name)[0].marginal(at={"rx": ARMS})
    points = {"rmst": [case["rmst_horizon"]], "quantile": case["quantile_p"]}.get(
        verb, case["times"]
    )
    got, wanted = getattr(arms, verb)(points), case[verb]
    difference, ratio = got.difference(reference="Obs"), got.ratio(reference="Obs")
    for key, values in {"estimate": got, "difference": difference, "ratio": ratio}.items():
        assert_allclose(np.asarray(values), wanted[key], rtol=1e-6)
    assert_allclose(got.std_error, wanted["se"], rtol=1e-4)
    assert_allclose(difference.std_error, wanted["difference_se"], rtol=1e-4)
    assert_allclose(ratio.std_error / ratio.value, wanted["log_ratio_se"], rtol=1e-4)


@pytest.mark.parametrize("case", FORMULAS["fits"], ids=lambda case: case["formula"][21:])
def test_formulas_give_the_columns_of_r(case):
    fit = js.fit(case["formula"], table("veteran"), WEIBULL)
    assert_allclose(fit.log_likelihood, case["loglik"], rtol=1e-9)
    assert_allclose(fit.coef.drop("shape:Intercept"), case["coef"], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "term"),
    [
        *[(f"df{df}", f"ns(age, df={df})") for df in (1, 2, 3, 5)],
        ("knots", "ns(age, knots=c(50, 65), Boundary.knots=[45, 80])"),
        ("tied", "ns(floored, 4)"),
    ],
)
def test_natural_splines_equal_those_of_r(name, term):
    lung = table("lung").assign(floored=lambda d: np.maximum(d.age, 60))
    fit = js.fit(f"Surv(time, event) ~ {term}", lung, WEIBULL)
    new = {"age": FORMULAS["x"], "floored": FORMULAS["x"]}
    assert_allclose(fit.design(new).x, FORMULAS[name], atol=1e-11)


@pytest.mark.parametrize(
    "name", ["weibull_raw_units", "weibull_censored_at_zero", "weibull_interval_open_ends"]
)
def test_hard_weibull_cases(name):
    fit, wanted = js.fit(HARD[name]["formula"], table(name), WEIBULL), HARD[name]["values"]
    coef, errors = fit.coef.to_numpy(), fit.summary().std_error.to_numpy()
    assert_allclose(
        coef, [wanted["intercept"], *wanted["coef"], np.log(wanted["shape"])], rtol=1e-6
    )
    assert_allclose(
        [*errors[1:-1], fit.log_likelihood], [*wanted["se"], wanted["loglik"]], rtol=1e-6
    )


def test_a_falling_gompertz_hazard_in_days_needs_no_start_and_has_no_mean():
    name = "gompertz_falling_hazard_days"
    fit = js.fit(HARD[name]["formula"], table(name), MODELS["gompertz"])
    slope, wanted = fit.summary().loc["shape:Intercept"], HARD[name]["values"]
    got = np.exp(fit.coef["Intercept"]), slope.estimate, slope.std_error, fit.log_likelihood
    assert_allclose(got, list(wanted.values()), rtol=1e-6)
    everyone = fit.marginal()
    assert_allclose(everyone.survival(1e9).value, np.exp(wanted["rate"] / wanted["slope"]), 1e-6)
    assert everyone.mean().value == everyone.quantile(0.9).value == np.inf


def test_an_event_at_time_zero_is_named_even_after_dropped_rows():
    data = table("weibull_censored_at_zero")
    data.loc[4, "event"], data.loc[0, "x"] = 1, np.nan
    with (
        pytest.raises(ValueError, match=r"`time` is 0 for an event in row 5 "),
        pytest.warns(match="Dropped 1"),
    ):
        js.fit("Surv(time, event) ~ x", data, WEIBULL)
    assert js.fit("Surv(time, event) ~ 1", data, js.Parametric(js.Exponential)).converged


def test_other_status_codings_need_the_event_to_be_named():
    data = table("status_coded_1_2")
    data = data.assign(word=data.status.map({1: "alive", 2: "dead"}), event=data.status - 1)
    with pytest.raises(ValueError, match=r"`status` .* holds 1, 2\..*status == 2"):
        js.fit("Surv(time, status) ~ x", data, WEIBULL)
    with pytest.raises(ValueError, match=r"`word` holds 'alive', 'dead'\..*word == 'dead'"):
        js.fit("Surv(time, word) ~ x", data, WEIBULL)
    wanted = js.fit("Surv(time, event) ~ x", data, WEIBULL).coef
    for event in ("status == 2", "word == 'dead'", 'word != "alive"', "status %in% c(2, 3)"):
        assert_allclose(js.fit(f"Surv(time, {event}) ~ x", data, WEIBULL).coef, wanted)


def test_new_rows_are_matched_by_name_and_an_unseen_level_is_refused():
    fit = js.fit("Surv(time, event) ~ age + bmi + grade", table("predict_new_frame"), WEIBULL)
    new, b = {"grade": ["g3", "g2"], "bmi": [24, 31], "age": [70, 55]}, fit.coef
    gap = b["grade[g3]"] - b["grade[g2]"] - 7 * b["bmi"] + 15 * b["age"]
    assert_allclose(np.diff(fit.predict(new).lp), -gap)
    with pytest.raises(ValueError, match=r"`grade` has a level .* row 2 .*'g4'"):
        fit.predict(new | {"grade": ["g3", "g4"]})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("all_censored", "no events: by `event`"),
        ("collinear_dummies", "linearly dependent.* are 'site_a', 'site_b', 'site_c'"),
        ("level_without_events", r"infinity.* are 'rare'\."),
    ],
)
def test_data_without_a_finite_unique_fit_name_the_cause(name, message):
    with pytest.raises(ValueError, match=message):
        js.fit("Surv(time, event) ~ .", table(name), WEIBULL)
