"""pycox's MTLR, in an environment of its own.

Arguments: a task, a file of arrays, and the report file. Curves are given at the file's `times`.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import torch
import torchtuples as tt
from pycox.models import MTLR
from SurvSet.data import SurvLoader

warnings.simplefilter("ignore")
#: Columns that are outcomes in disguise, other models' predictions, or known only later.
LEAKS = ("chapter", "surv2m", "surv6m", "sfdm2", "dnr", "adlp", "adls")
#: It fixes the censoring time, which the Brier score's weights assume that no feature does.
LEAKS += ("sample_yr",)


def curves(model, cuts, x, times):
    return np.array([np.interp(times, cuts, row) for row in model.predict_surv(x)])


def speed(data):
    """The same network, batches, epochs and optimiser as jaxsurv's."""
    x, test = data["x"].astype("f4"), data["test"].astype("f4")
    labels = MTLR.label_transform(np.append(0, data["cuts"]))
    y, seconds = labels.transform(data["time"], data["event"]), []
    for _ in range(3):
        torch.manual_seed(0)
        start = time.perf_counter()
        net = tt.practical.MLPVanilla(x.shape[1], [64, 64], labels.out_features, False, 0.2)
        model = MTLR(net, tt.optim.Adam(1e-3), duration_index=labels.cuts)
        model.fit(x, y, int(data["batch_size"]), int(data["epochs"]), verbose=False)
        seconds.append(time.perf_counter() - start)
    return seconds, curves(model, labels.cuts, test, data["times"])


def accuracy(data):
    """The settings of pycox's own MTLR example, but with 20 quantile cuts, which score better."""
    torch.manual_seed(0)
    start, rows = time.perf_counter(), np.random.default_rng(0).permutation(len(data["x"]))
    held, kept = np.split(rows, [len(rows) // 5])
    centre, scale = data["x"].mean(axis=0), data["x"].std(axis=0) + 1e-12
    x, test = (((data[name] - centre) / scale).astype("f4") for name in ("x", "test"))
    labels = MTLR.label_transform(20, "quantiles").fit(data["time"], data["event"])
    y, checks = (labels.transform(data["time"][i], data["event"][i]) for i in (kept, held))
    net = tt.practical.MLPVanilla(x.shape[1], [32, 32], labels.out_features, True, 0.1)
    model = MTLR(net, tt.optim.Adam(0.01), duration_index=labels.cuts)
    stop = tt.callbacks.EarlyStopping(file_path=str(Path(sys.argv[3]).with_suffix(".pt")))
    model.fit(x[kept], y, 256, 512, [stop], verbose=False, val_data=(x[held], checks))
    return [time.perf_counter() - start] * 2, curves(model, labels.cuts, test, data["times"])


def load(data):
    """Columns: time, event, and the features, with medians for missing values."""
    table = SurvLoader().load_dataset(ds_name=str(data["name"]))["df"]
    names = [n for n in table if n[:4] in ("num_", "fac_") and not n.endswith(LEAKS)]
    columns = [table.time, table.event]
    for name, column in table[names].items():
        if name.startswith("num_"):
            columns.append(column.fillna(column.median()))
        else:
            columns += [column == level for level in sorted(column.unique(), key=str)[1:]]
    return [0, 0], np.array(columns, float).T


task = {"speed": speed, "accuracy": accuracy, "load": load}[sys.argv[1]]
seconds, answer = task(np.load(sys.argv[2]))
report = {"first": seconds[0], "times": seconds[1:], "answer": answer.tolist()}
Path(sys.argv[3]).write_text(json.dumps(report))
