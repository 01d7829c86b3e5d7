import os
import shutil
import subprocess
import sys
import time

import jax
import pytest
from pandas.testing import assert_frame_equal

import jaxsurv as js
from jaxsurv.frame.saving import archives
from jaxsurv.frame.studies import checkpoints
from jaxsurv.simulation.replicates import Program
from tests.support import DATA, ROOT
from tests.trials import normal_mean, run

pytestmark = pytest.mark.filterwarnings("ignore:Some analyses")
ONE = {"n": 6, "mean": [0, 0.5]}


def rarely_different(key, scenario):
    found = normal_mean(key, scenario)
    return found | {"x": found["x"].clip(-6, 6)}


def shifted(key, scenario):
    found = normal_mean(key, scenario)
    return found | {"x": found["x"] + 0.01}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return folder, run(ONE, checkpoint=folder, chunk_size=50)


def test_a_killed_study_resumes_and_gives_the_same_results(tmp_path, monkeypatch):
    options = f"chunk_size=2, checkpoint={str(tmp_path)!r}"
    code = f"from tests.trials import run; run({ONE}, 50_000, {options})"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as process:
        while len(list(tmp_path.glob("part-*"))) < 5:
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    with pytest.warns(js.JaxsurvWarning, match="unfinished"):
        kept = js.load(tmp_path)
    assert (
        kept.summary().query("method == 'z'")[["used", "failed"]].sum(axis=None) == kept.done.sum()
    )
    counts, original = [], Program.run
    monkeypatch.setattr(Program, "run", lambda *a: counts.append(len(a[1])) or original(*a))
    resumed = run(ONE, 50_000, checkpoint=tmp_path).to_frame()
    assert sum(counts[1:]) == 100_000 - kept.done.sum()  # The first call checks some again.
    assert_frame_equal(resumed, run(ONE, 50_000).to_frame(), check_exact=True)
    assert_frame_equal(resumed, js.load(tmp_path).to_frame(), check_exact=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 6}, "differs in its seed"),
        ({"replicates": 201}, "differs in its replicates"),
        ({"grid": ONE | {"mean": [0, 0.6]}}, "differs in its scenarios"),
        ({"dtype": "float32"}, "differs in its dtype"),
        ({"function": lambda key, s: jax.random.normal(key)}, "differs in its outputs"),
        ({"function": rarely_different}, "another function"),
    ],
)
def test_another_study_is_refused_and_nothing_is_lost(finished, change, message):
    folder, wanted = finished
    with pytest.raises(ValueError, match=message):
        run(**{"grid": ONE, "checkpoint": folder} | change)
    assert_frame_equal(js.load(folder).to_frame(), wanted.to_frame())


def test_a_function_with_priors_has_the_same_digest_in_every_process():
    code = """
import jax, jaxsurv as js
from jaxsurv.simulation.replicates import Program
model, x = js.Parametric(js.Weibull), jax.numpy.eye(9, 2)
trial = lambda k, _: js.nuts(k, model, x, js.simulate(k, js.Weibull(1, 1), 9))
print(Program(trial, {}, {}, 1).digest)
"""
    runs = [
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "13"
    ]
    assert runs[0] == runs[1] and len(runs[0].strip()) == 64


def test_a_damaged_part_is_run_again_and_a_newer_format_is_refused(finished, tmp_path):
    folder = shutil.copytree(finished[0], tmp_path / "copy")
    part = folder / "part-1-0.zip"
    part.write_bytes(part.read_bytes()[:-40])
    with pytest.warns(js.JaxsurvWarning, match="damaged"):
        assert_frame_equal(run(ONE, checkpoint=folder).to_frame(), finished[1].to_frame())
    archives.write(
        folder / "study.zip", "study.json", {"jaxsurv_study": checkpoints.FORMAT + 1}, {}
    )
    with pytest.raises(ValueError, match="Upgrade"):
        js.load(folder)


def test_format_1_opens_and_resumes_under_other_software_if_its_replicates_repeat(
    finished, tmp_path
):
    folder = shutil.copytree(DATA / "format1_study", tmp_path / "copy")
    with pytest.warns(js.JaxsurvWarning, match="unfinished: 200 of 400"):
        assert_frame_equal(js.load(folder).summary().loc[[0]], finished[1].summary().loc[[0]])
    with pytest.raises(ValueError, match="another function"):
        run(ONE, function=shifted, checkpoint=folder)
    assert_frame_equal(run(ONE, checkpoint=folder).to_frame(), finished[1].to_frame())
    assert js.load(folder).done.all()
