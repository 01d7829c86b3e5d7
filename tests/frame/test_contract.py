"""Every model through every type of prediction, the metrics, and a file."""

import functools
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxsurv as js
from jaxsurv.frame.saving.codec import _FIELDS, _TAGS
from tests.saved import FITS, LUNG, answers, rows_for
from tests.support import DATA, ROOT, OwnWeibull, reference

each_model = pytest.mark.parametrize("name", FITS)


@functools.cache
def fitted(name):
    return FITS[name]()


@each_model
def test_predictions_have_the_types_that_they_list_and_can_be_scored(name):
    data = rows_for(name)
    rows = fitted(name).predict(data)
    lacks = {"lp"} if "mtlr" in name or "kaplan" in name else set()
    lacks |= {"distr", "response", "lp"} if "logistic" in name else set()
    assert set(rows.types) == {"crank", "distr", "lp", "response"} - lacks
    alive = rows.predictive([365])[:, 0]
    assert np.corrcoef(rows.crank, alive)[0, 1] < -0.5
    if "distr" in rows.types:
        assert_allclose(rows.distr[:5].survival(365.0), alive[:5], rtol=1e-5)
        assert rows.response.shape == rows.crank.shape == (len(data),)
    scores = js.validate(fitted(name), data, times=365, metrics=["concordance", "auc", "ipa"])
    assert (scores.estimate > [0.55, 0.55, 0]).all() and (scores.std_error > 0).all()


def test_files_and_pickles_give_identical_predictions_in_a_new_process(tmp_path):
    for name in FITS:
        fitted(name).save(tmp_path / name)
    code = """
import pathlib, pickle, sys
import jaxsurv as js
from jaxsurv.frame.saving.codec import _FIELDS, _TAGS
from tests.saved import FITS, answers
folder = pathlib.Path(sys.argv[1])
found = {name: answers(name, js.load(folder / name)) for name in FITS}
(folder / "answers").write_bytes(pickle.dumps(found))
"""
    child = subprocess.Popen([sys.executable, "-c", code, tmp_path], cwd=ROOT)
    wanted = {name: answers(name, pickle.loads(pickle.dumps(fitted(name)))) for name in FITS}
    assert child.wait() == 0
    for name, found in pickle.loads((tmp_path / "answers").read_bytes()).items():
        assert found["printed"] == wanted[name]["printed"] == repr(fitted(name))
        assert found["values"].dtype == np.float64 or "neural" in name
        assert_array_equal(found["values"], wanted[name]["values"], name)
        assert_allclose(found["errors"], wanted[name]["errors"], rtol=1e-9, err_msg=name)


@pytest.mark.parametrize("name", reference("format1"))
def test_files_of_format_1_still_open(name):
    wanted = reference("format1")[name]
    found = answers(name, js.load(DATA / f"format1_{name}.jaxsurv"))
    assert_allclose([*found["values"], *found["errors"]], wanted, rtol=1e-7)


def test_every_object_of_format_1_can_still_be_built():
    assert (
        reference("format1_fields").items() <= {_TAGS[c]: own for c, own in _FIELDS.items()}.items()
    )


@pytest.mark.parametrize("name", ["spline", "cox", "kaplan-meier", "cox posterior", "logistic"])
def test_rows_are_saved_only_when_asked_for(name, tmp_path):
    fit, path = fitted(name), tmp_path / "fit"
    fit.save(path)
    sizes = {array.shape[:1] for key, array in np.load(path).items() if key != "fit.json"}
    assert (len(rows_for(name)),) not in sizes
    with pytest.raises(ValueError, match="saved without them"):
        js.load(path).predict()
    js.load(path).save(path)
    assert_array_equal(answers(name, js.load(path))["values"], answers(name, fit)["values"])
    fit.save(path, rows=True)
    assert_array_equal(js.load(path).predict().predictive([365]), fit.predict().predictive([365]))


@pytest.mark.parametrize("name", ["cox posterior", "mtlr posterior"])
def test_predictive_checks_of_other_posteriors_surround_the_observed_curve(name):
    *simulated, observed = fitted(name).plot_predictive_check(draws=30).lines
    at = [np.interp(300, *line.get_data()) for line in (observed, *simulated)]
    assert min(at[1:]) < at[0] < max(at[1:])


def test_a_users_own_code_is_passed_to_load(tmp_path):
    formula, path = "Surv(time, event) ~ age + sex", tmp_path / "fit"
    encoder = (lambda weights, x: x @ weights, np.full((2, 3), 0.01, np.float32))
    models = {
        "family": (js.Parametric(OwnWeibull), OwnWeibull, js.Weibull),
        "encoder": (
            js.MTLR(3, encoder=encoder, training=js.Training(2)),
            encoder,
            (len, np.ones(2)),
        ),
    }
    for argument, (model, own, other) in models.items():
        fit = js.fit(formula, LUNG, model)
        fit.save(path)
        with pytest.raises(ValueError, match=rf"js.load\(path, {argument}="):
            js.load(path)
        with pytest.raises(ValueError, match=f"The saved {argument} has"):
            js.load(path, **{argument: other})
        again = js.load(path, **{argument: own})
        assert_array_equal(
            again.predict(LUNG).predictive([365]), fit.predict(LUNG).predictive([365])
        )


def test_damaged_foreign_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "fit"
    fitted("spline").save(path)
    whole = path.read_bytes()
    for broken in (b"", whole[:-40], whole.replace(b"RoystonParmar", b"RoystonParmaR")):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="is damaged"):
            js.load(path)
    for message, version, fit in [
        ("Upgrade", 2, None),
        ("damaged", 1, ["Popen", 0, {"args": "ls"}]),
    ]:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("fit.json", json.dumps({"jaxsurv_format": version, "fit": fit}))
        with pytest.raises(ValueError, match=message):
            js.load(path)


def test_a_save_that_fails_leaves_the_earlier_file(tmp_path, monkeypatch):
    fitted("spline").save(tmp_path / "fit")
    monkeypatch.setattr("os.fsync", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fitted("cox").save(tmp_path / "fit")
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]
    assert js.load(tmp_path / "fit").model == fitted("spline").model


def test_parts_are_ranked_by_the_first_that_they_have_and_a_matrix_is_a_step_function():
    parts, matrix = js.Predictions.from_parts, [[0.9, 0.5], [0.8, 0.0], [1, 1]]
    assert_array_equal(parts(lp=[1, 2], response=[5, 6], crank=[4, 3]).crank, [4, 3])
    assert_array_equal(parts(lp=[1, 2], response=[5, 6], form="aft").crank, [-1, -2])
    assert_array_equal(parts(response=[5, 6]).crank, [-5, -6])
    rows = parts(matrix, [2, 4])
    assert rows.types == ("crank", "distr")
    assert_allclose(rows.crank, [-np.log(0.45), np.inf, 0])
    assert_allclose(rows.survival([1.9, 2, 3.9, 9]).value[0], [1, 0.9, 0.9, 0.5])
    assert_allclose(rows.composed("rmst", tau=5).crank, [-4.3, -3.6, -5])
    assert_allclose(rows.composed("median").response, [4, 4, np.inf])
    moved = parts(lp=[0, np.log(2)], baseline=js.Exponential(0.1), form="aft")
    assert_allclose(moved.composed("mean").response, [10, 20])
    with pytest.raises(ValueError, match="rises, is NaN or is negative in row 2"):
        parts([[0.9, 0.5], [0.1, 0.5]], [2, 4])


def test_an_estimate_of_the_wrong_kind_or_times_is_not_scored():
    rows, y = fitted("cox").predict(), js.Surv(LUNG.time, LUNG.event)
    assert js.metrics.concordance(y, rows.risk(300)).value > 0.55
    with pytest.raises(ValueError, match="`crank` cannot be the 'Survival'"):
        js.metrics.concordance(y, rows.survival(300))
    with pytest.raises(ValueError, match="`survival` cannot be the 'Risk'"):
        js.metrics.brier(y, rows.risk(300), 300)
    with pytest.raises(ValueError, match="is at 200, not at 300"):
        js.metrics.brier(y, rows.survival(200), 300)


def test_conditional_curves_match_the_conditional_law_and_a_fit_that_starts_later():
    rows = fitted("spline").predict(LUNG[:3])
    later, law = rows.given(200), rows.distr.given(200)
    for verb in ("survival", "risk", "hazard", "cumulative_hazard", "rmst"):
        wanted = getattr(law[:, None], verb)([100, 500])
        assert_allclose(getattr(later, verb)([100, 500]).value, wanted, rtol=1e-8, atol=1e-12)
    assert_allclose(later.mean().value, law.mean(), rtol=1e-8)
    assert_allclose(law.survival(later.response), 0.5)
    ours = fitted("kaplan-meier").given(200)
    theirs = js.fit("Surv(time, event) ~ sex", LUNG[LUNG.time > 200], js.KaplanMeier())
    for verb in ("survival", "rmst"):
        assert_allclose(*(getattr(km, verb)([500]).to_frame().iloc[:, 2:] for km in (ours, theirs)))
