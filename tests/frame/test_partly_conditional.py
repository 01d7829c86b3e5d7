"""Partly conditional models: histories, landmarks, horizons and bad input."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsurv as js
from tests.support import WEIBULL, pbc

VISITS = pbc()
EARLY = VISITS[VISITS.day < 3000]
OUTCOME = "Surv(futime, death)"
SMOOTHED = f"{OUTCOME} ~ log1p(day) + sex + albumin + blup(log(bili)) + blup_slope(log(bili))"


def wrap(model):
    return js.PartlyConditional(model, id="id", time="day")


COX = wrap(js.Cox())


@pytest.fixture(scope="module")
def fit():
    return js.fit(SMOOTHED, VISITS, COX)


@pytest.mark.parametrize("seed", range(3))
def test_changing_a_later_visit_never_changes_an_earlier_prediction(fit, seed):
    rng = np.random.default_rng(seed)
    later = VISITS.day > (landmark := rng.uniform(300, 2000))
    changed = VISITS.assign(bili=VISITS.bili.mask(later, rng.lognormal(size=len(VISITS))))
    changed.loc[later, "albumin"] = np.nan
    for other in (changed, VISITS[~later], changed.sample(frac=1, random_state=seed)):
        risk = pd.Series(fit.predict(other).risk(730).value, other.index)
        assert_allclose(risk[VISITS.index[~later]], fit.predict().risk(730).value[~later], 1e-13)
        at = [
            fit.predict(rows.sort_index(), landmark=landmark).risk(730) for rows in (other, VISITS)
        ]
        assert_allclose(*at, rtol=1e-13)


def test_row_order_and_the_type_of_identifier_do_not_matter(fit):
    shuffled = VISITS.sample(frac=1, random_state=0).assign(
        id=lambda rows: "p" + rows.id.astype(str)
    )
    pd.testing.assert_frame_equal(
        js.fit(SMOOTHED, shuffled, COX).summary(), fit.summary(), rtol=1e-7
    )
    assert list(fit.markers) == ["blup(log(bili))", "blup_slope(log(bili))"]
    assert len({*fit.markers.values()}) == 1


def test_a_landmark_is_a_visit_with_values_carried_forward_and_no_new_marker(fit):
    history = VISITS[VISITS.id.isin([2, 4]) & (VISITS.day <= 800)].copy()
    history.loc[history.index[-1], "albumin"] = np.nan
    now = history.groupby("id").last().reset_index().assign(day=800, bili=np.nan)
    wanted = fit.predict(pd.concat([history, now])).risk([365, 730])
    found = pickle.loads(pickle.dumps(fit)).predict(history, landmark=800).risk([365, 730])
    assert_allclose([found.value, found.std_error], [wanted.value[-2:], wanted.std_error[-2:]])
    assert list(found.to_frame().id) == [2, 2, 4, 4]
    assert len(fit.predict(landmark=800)) == 312
    with pytest.warns(js.JaxsurvWarning, match="after every fitted visit"):
        fit.predict(history, landmark=9000)
    with pytest.warns(js.JaxsurvWarning, match="no visit by 100 of subject 4,"):
        risk = fit.predict(history[(history.id == 2) | (history.day > 0)], landmark=100).risk(365)
    assert np.isnan(risk.value).tolist() == [False, True]


def test_a_column_that_measures_time_is_never_left_stale_at_a_landmark():
    data = VISITS.assign(root=np.sqrt(VISITS.day))
    days, years, root = (
        js.fit(f"{OUTCOME} ~ {t} + albumin", data, COX) for t in ("day", "years", "root")
    )
    assert_allclose(*(each.predict(landmark=800.5).risk(365) for each in (days, years)))
    with pytest.raises(ValueError, match="`root` is a function of `day`"):
        root.predict(landmark=800.5)


@pytest.mark.parametrize(("model", "terms"), [(js.Cox(), "tt(age)"), (WEIBULL, "age")])
def test_the_wrapper_fits_remaining_times_clustered_by_subject(model, terms):
    plain = js.fit(f"Surv(futime - day, death) ~ {terms} + cluster(id)", VISITS, model)
    wrapped = js.fit(f"{OUTCOME} ~ {terms}", VISITS, wrap(model))
    pd.testing.assert_frame_equal(wrapped.summary(), plain.summary())
    assert_allclose(*(each.marginal().risk(500).std_error for each in (wrapped, plain)))


def test_several_horizons_are_the_single_fits():
    formula = f"{OUTCOME} ~ day + blup(log_bili)"
    both = js.fit(formula, EARLY, wrap(js.Logistic([365, 1095])))
    risks = both.predict(EARLY.head(9)).risk([1095, 365])
    for column, horizon in enumerate([1095, 365]):
        one = js.fit(formula, EARLY, wrap(js.Logistic(horizon)))
        pd.testing.assert_frame_equal(both.summary().loc[horizon], one.summary())
        own = one.predict(EARLY.head(9)).risk(horizon)
        assert_allclose(
            [risks.value[:, column], risks.std_error[:, column]], [own.value, own.std_error]
        )
        assert_allclose(
            both.marginal().risk(horizon).value, one.predict().risk(horizon).value.mean()
        )
    assert "odds_ratio" in both.ratios() and "Horizon 365: " in repr(both)
    for ask in (lambda curves: curves.risk(500), lambda curves: curves.median()):
        with pytest.raises(ValueError, match=r"risk\(\[365, 1095\]\)"):
            ask(both.predict())


def test_without_covariates_the_logistic_risk_is_kaplan_meiers_even_with_ties():
    data = VISITS[VISITS.day == 0].assign(futime=lambda rows: np.ceil(rows.futime / 365))
    curve = js.fit(f"{OUTCOME} ~ 1", data, js.KaplanMeier()).risk(6).value
    model = js.Logistic(6.5)
    for each in (model, wrap(model)):
        assert_allclose(js.fit(f"{OUTCOME} ~ 1", data, each).predict(data[:1]).risk(6.5), curve)


@pytest.mark.parametrize("model", [js.Cox(), js.Logistic(730), WEIBULL])
def test_traced_arrays_with_late_visits_and_smoothing_give_the_fit_of_the_table(model, x64):
    late = EARLY.groupby("id").head(1).assign(day=lambda rows: rows.futime + 1, log_bili=np.nan)
    rows = pd.concat([EARLY, late]).sample(frac=1, random_state=0)

    @jax.jit
    def fit(id, day, marker, end, death):
        z = jax.numpy.stack([day**0, day], axis=1)
        mixed = js.reml(z, z, marker, id)
        smooth = (z * (mixed.coef + js.past_effects(mixed, z, z, marker, id, day))).sum(1)
        visits = js.Visits(smooth[:, None], id, day)
        return js.maximize(js.PartlyConditional(model), visits, js.Surv(end, death))

    result = fit(*rows[["id", "day", "log_bili", "futime", "death"]].to_numpy().T)
    wanted = js.fit(f"{OUTCOME} ~ blup(log_bili)", EARLY, wrap(model))
    assert_allclose(result.params["coef"], wanted.result.params["coef"], rtol=1e-7)
    assert_allclose(result.covariance, wanted.covariance, rtol=1e-6)


def test_visits_after_follow_up_are_named_counted_and_change_nothing(fit):
    late = VISITS[VISITS.id.isin([3, 7]) & (VISITS.day == 0)].assign(
        day=lambda r: np.add(r.futime, [0, 5])
    )
    with pytest.warns(js.JaxsurvWarning, match="2 of 1947 visits.*subjects 3, 7"):
        other = js.fit(SMOOTHED, pd.concat([VISITS, late]), COX)
    assert_allclose(other.coef, fit.coef, rtol=1e-9)
    assert "Left out 2 of" in repr(other)


def test_a_missing_marker_drops_no_visit_but_a_missing_covariate_does():
    assert js.fit(f"{OUTCOME} ~ blup(log(chol))", VISITS, COX).rows == len(VISITS)
    with pytest.warns(js.JaxsurvWarning, match="Dropped 821 of 1945 rows"):
        js.fit(f"{OUTCOME} ~ log(chol)", VISITS, COX)


def changed(column, value):
    return VISITS.assign(**{column: VISITS[column].mask(VISITS.index == 4, value)})


@pytest.mark.parametrize(
    ("data", "terms", "model", "message"),
    [
        (
            changed("futime", 5000),
            "age",
            COX,
            r"`futime` differs between visits for subject 2 \(rows 5",
        ),
        (changed("death", 1), "age", COX, "`death` differs between visits for subject 2"),
        (changed("death", np.nan), "age", COX, "some visits lack a value for subject 2"),
        (changed("day", 0), "age", COX, "Two visits have the same `day` for subject 2"),
        (changed("trt", 0), "age + cluster(trt)", COX, "whole subjects"),
        (VISITS, "age", wrap(js.Logistic(6000)), "beyond the horizon 6000.*5225, of subject 43"),
        (VISITS, "age", wrap(js.Logistic(0.5)), "no events by the horizon"),
        (VISITS, "blup(age)", COX, "no noise"),
        (VISITS, "blup(bili, fixed=day)", COX, "quoted string"),
        (VISITS, "blup_slope(bili, fixed='years', random='day')", COX, "one measure of time"),
        (VISITS, "blup(bili)", js.Cox(), "needs visits"),
        (VISITS, "tt(age)", wrap(js.Logistic(365)), "Only js.Cox"),
    ],
)
def test_bad_input_is_named(data, terms, model, message):
    with pytest.raises(ValueError, match=message):
        js.fit(f"{OUTCOME} ~ {terms}", data, model)


def test_errors_are_always_clustered_and_unknowable_risks_are_named(fit):
    with pytest.raises(ValueError, match="always has sandwich errors"):
        js.fit(f"{OUTCOME} ~ age", VISITS, COX, robust=False)
    with pytest.warns(js.JaxsurvWarning, match="Nobody was followed beyond 5225"):
        assert_array_equal(np.isnan(fit.predict(VISITS[:1]).risk([5225, 5226]).value), [[0, 1]])
    with pytest.warns(js.JaxsurvWarning, match="visits from 3400 on.*of subjects"):
        js.fit(f"{OUTCOME} ~ age", VISITS, wrap(js.Logistic(1825)))
