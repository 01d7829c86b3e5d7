"""Cross-validation, landmarks and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxsurv as js
from jaxsurv.sklearn import SurvivalEstimator, scorer, structured
from tests.support import WEIBULL, pbc, table

LUNG, FORMULA = table("lung"), "Surv(time, event) ~ ns(age, df=2) + sex"


def recording(trained, fit=js.fit):
    def method(**arguments):
        trained.append(arguments["weights"] > 0)
        return fit(**arguments)

    return method


def test_each_fold_is_scored_by_a_fit_that_has_learnt_nothing_from_it(compilations):
    trained, counts = [], []

    def fit(**arguments):
        counts.append(len(compilations))
        return js.fit(**arguments)

    models = {"spline": js.Parametric(js.RoystonParmar), "cox": js.Cox(), "mtlr": js.MTLR(4)}
    found = js.cross_validate(
        FORMULA, LUNG, models, folds=5, times=[200, 400], method=recording(trained, fit)
    )
    assert not np.diff([*counts, len(compilations)]).reshape(3, 5)[:, 1:].any()
    assert (np.sum(trained[:5], axis=0) == 4).all() and np.array_equal(trained[:5], trained[10:])
    assert [LUNG.event[~rows].sum() for rows in trained[:5]] == [33] * 5
    test = LUNG[~trained[2]]
    y, grid = js.Surv(test.time, test.event), np.linspace(0, 400, 50)
    for name, model in models.items():
        rows = js.fit(FORMULA, LUNG[trained[2]], model).predict(test)
        wanted = [
            js.metrics.concordance(y, rows).value,
            js.metrics.integrated_brier(y, rows, grid).value,
        ]
        wanted += [
            *js.metrics.auc(y, rows, [200, 400]).value,
            *js.metrics.brier(y, rows, [200, 400]).value,
        ]
        assert_allclose(
            found[(found.model == name) & (found.fold == 3)].estimate, wanted, rtol=1e-7
        )


def test_subjects_stay_whole_and_incomplete_rows_are_left_out_for_every_model():
    trained, models = (
        [],
        {"a": js.Cox(), "b": {"model": WEIBULL, "formula": f"{FORMULA} + wt.loss"}},
    )
    with pytest.warns(js.JaxsurvWarning, match="Dropped 14") as seen:
        found = js.cross_validate(
            FORMULA, LUNG, models, folds=3, id=LUNG.inst.fillna(0), method=recording(trained)
        )
    assert len(seen) == 1 and found.query("metric == 'concordance'").rows.sum() == 2 * 214
    complete = LUNG["wt.loss"].notna()
    assert LUNG.assign(used=trained[0])[complete].groupby("inst").used.nunique().max() == 1
    with pytest.raises(ValueError, match="Name the subjects"):
        js.cross_validate("Surv(start, stop, event) ~ age", table("heart"), js.Cox())
    with pytest.warns(js.JaxsurvWarning, match="score at 1000 cannot be estimated"):
        late = js.cross_validate(FORMULA, LUNG, js.Cox(), metrics="brier", times=[300, 1000])
    assert late.groupby("time").estimate.count().tolist() == [10, 2]


def test_a_column_of_weights_is_not_a_term():
    data = LUNG[["time", "event", "age"]].assign(w=1.0 + (LUNG.time < 200))
    dot = js.cross_validate("Surv(time, event) ~ .", data, js.Cox(), folds=2, weights="w")
    named = js.cross_validate("Surv(time, event) ~ age", data, js.Cox(), folds=2, weights=data.w)
    assert dot.equals(named)


def test_scores_on_a_table_are_clustered_as_the_fit_is():
    twice = LUNG.assign(id=LUNG.index).loc[[*LUNG.index] * 2]
    fit = js.fit("Surv(time, event) ~ age + sex + cluster(id)", twice, js.Cox())
    assert_allclose(
        js.validate(fit, twice).std_error, js.validate(fit, twice[:228]).std_error, 0.02
    )


def test_landmarks_score_those_at_risk_from_their_past_visits_only():
    visits, formula = pbc(), "Surv(futime, death) ~ day + blup(log_bili)"
    model = js.PartlyConditional(js.Cox(), id="id", time="day")
    fit, options = js.fit(formula, visits, model), {"landmarks": [365, 1000], "times": [730]}
    found = js.validate(fit, visits, **options)
    past = visits[(visits.futime > 1000) & (visits.day <= 1000)]
    subjects, rows = past.groupby("id").first(), fit.predict(past, landmark=1000)
    y = js.Surv(subjects.futime - 1000, subjects.death)
    wanted = [score(y, rows, 730).value for score in (js.metrics.auc, js.metrics.brier)]
    assert_allclose(found.estimate[2:], wanted)
    assert found.rows[2] == len(subjects)
    assert_allclose(js.plots.landmarks(found)[0].lines[0].get_ydata(), found.estimate[::2])
    crossed = js.cross_validate(formula, visits, model, folds=3, **options)
    by_landmark = crossed.groupby(["landmark", "metric"])
    assert by_landmark.rows.sum().tolist() == found.rows.tolist()
    assert_allclose(by_landmark.estimate.mean(), found.estimate, atol=0.02)


def test_estimators_clone_and_tune_in_a_pipeline_on_two_processes():
    x, y = LUNG[["age", "sex"]], structured(LUNG.time, LUNG.event)
    pipeline, folds = make_pipeline(StandardScaler(), SurvivalEstimator(js.Cox())), KFold(3)
    grid, scoring = {"survivalestimator__model__ridge": [0.0, 1e6]}, scorer("brier", [200, 400])
    search = GridSearchCV(pipeline, grid, scoring=scoring, cv=folds, n_jobs=2).fit(x, y)
    train, test = next(folds.split(x))
    rows = js.fit("Surv(time, event) ~ age + sex", LUNG.iloc[train], js.Cox()).predict(
        LUNG.iloc[test]
    )
    outcomes = js.Surv(LUNG.time, LUNG.event)[test]
    wanted = -js.metrics.brier(outcomes, rows, [200, 400]).value.mean()
    assert_allclose(search.cv_results_["split0_test_score"][0], wanted, rtol=1e-8)
    assert_allclose(
        cross_val_score(SurvivalEstimator(), x, y, cv=folds)[0],
        js.metrics.concordance(outcomes, rows),
    )
    other = clone(SurvivalEstimator(WEIBULL)).set_params(model__family=js.Gompertz)
    assert other.model == js.Parametric(js.Gompertz, "ph") and search.predict(x).shape == (228,)
    with pytest.raises(ValueError, match="structured array"):
        other.fit(x, LUNG.time)
