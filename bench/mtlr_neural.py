"""Neural MTLR beside pycox: training time, and held-out accuracy on public data."""

import os
import tempfile
from pathlib import Path

import numpy as np

from bench.harness import PEERS, measure, run, run_script
from bench.mtlr_linear import cuts_of

ROWS, COLUMNS, CUTS, EPOCHS, BATCH_SIZE, FOLDS = 20_000, 20, 20, 20, 256, 5
DATA_SETS = {"Rotterdam": "rott2", "flchain": "flchain", "SUPPORT": "support2"}
PYTHON = Path(os.environ.get("PYCOX_PYTHON", PEERS.parent / ".peers/pycox/bin/python"))


def pycox(task, **arrays):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "data.npz", **arrays)
        return run_script([PYTHON, PEERS / "pycox_mtlr.py"], task, path)


def scores(survival, times, time, event):
    """The concordance of the areas under the curves, and the integrated Brier score."""
    from jaxsurv import Surv, metrics

    y = Surv(time, event)
    ranking = metrics.concordance(y, -survival.sum(axis=1))
    return np.array([ranking.value, metrics.integrated_brier(y, survival, times).value])


def grid(time):
    return np.linspace(0, np.quantile(time, 0.9), 50)


def simulate(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, COLUMNS))
    life = rng.weibull(1.5, ROWS) * np.exp(0.5 * x[:, 0] * x[:, 1] + np.sin(x[:, 2]) - x[:, 3] / 2)
    censoring = rng.exponential(4, ROWS)
    return x, np.minimum(life, censoring), (life <= censoring).astype(int)


def with_jaxsurv():
    import jaxsurv as js

    (x, time, event), test, fits = simulate(0), simulate(1)[0], []
    training = js.Training(EPOCHS, BATCH_SIZE, validation=0)
    model = js.MTLR(cuts_of(time, CUTS), encoder=js.MLP((64, 64), "relu", 0.2), training=training)
    train = js.train
    report = measure(lambda: fits.append(train(model, x, js.Surv(time, event), progress=False)))
    report.answer = fits[-1].distribution(test)[:, None].survival(grid(time))
    return report


def speed(output):
    output.heading(
        f"Neural MTLR, {ROWS:,} rows x {COLUMNS}, {EPOCHS} epochs in batches of {BATCH_SIZE}"
    )
    (x, time, event), (test, *outcome), reports = simulate(0), simulate(1), {}
    reports["jaxsurv"] = run(with_jaxsurv)
    if PYTHON.exists():
        options = {"cuts": cuts_of(time, CUTS), "epochs": EPOCHS, "batch_size": BATCH_SIZE}
        data = {"x": x, "time": time, "event": event, "test": test, "times": grid(time)}
        reports["pycox"] = pycox("speed", **data, **options)
    else:
        output.missing("pycox", "make bench installs it")
    for name, report in reports.items():
        ranking, brier = scores(report.answer, grid(time), *outcome)
        output.row(name, report, f"held-out concordance {ranking:.3f}, Brier {brier:.4f}")
    if "pycox" in reports:
        output.target("against pycox", reports["pycox"].time / reports["jaxsurv"].time, 5)


def held_out_curves(x, time, event, test, times):
    """Each contender's curves for the test rows."""
    import jaxsurv as js

    y, linear = js.Surv(time, event), js.MTLR()
    laws = {
        "jaxsurv, linear": linear.distribution(js.maximize(linear, x, y).params, test),
        "jaxsurv, neural": js.train(js.MTLR(encoder=js.MLP()), x, y, progress=False).distribution(
            test
        ),
    }
    found = {name: law[:, None].survival(times) for name, law in laws.items()}
    return {
        "pycox": pycox("accuracy", x=x, time=time, event=event, test=test, times=times).answer
    } | found


def accuracy(output):
    print(f"\nMTLR with default settings: means over {FOLDS} folds, and differences from pycox")
    if not PYTHON.exists():
        return output.missing("pycox", "make bench installs it")
    for title, name in DATA_SETS.items():
        data, found = pycox("load", name=name).answer, {}
        time, event, x = data[:, 0], data[:, 1], data[:, 2:]
        fold, times = np.random.default_rng(0).permutation(len(x)) % FOLDS, grid(time)
        for held in (fold == k for k in range(FOLDS)):
            curves = held_out_curves(x[~held], time[~held], event[~held], x[held], times)
            for own, survival in curves.items():
                found.setdefault(own, []).append(scores(survival, times, time[held], event[held]))
        print(f"  {title}, {len(x):,} rows x {x.shape[1]}: concordance, integrated Brier score")
        for own, values in found.items():
            gaps = np.subtract(values, found["pycox"])
            parts = zip(
                np.mean(values, 0), gaps.mean(0), gaps.std(0, ddof=1) / FOLDS**0.5, strict=True
            )
            cells = (f"{mean:.4f} ({gap:+.4f} +- {error:.4f})" for mean, gap, error in parts)
            print(f"    {own:<24}" + "    ".join(cells), flush=True)
