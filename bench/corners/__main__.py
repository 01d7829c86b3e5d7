"""Times every feature beside each peer that has it, and checks that their answers agree."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pandas as pd

from bench.corners.data import FORMULAS, NEW_ROWS, TIMES, Data
from bench.corners.ours import JOBS
from bench.corners.worker import MOST_RUNS, SECONDS
from bench.harness import PEERS, has_module, has_r

#: How far the sums of two answers' absolute values may differ, relatively.
TOLERANCE = 2e-3


def suits(name, cells):
    """Whether a job makes sense for a table of this size. Sampling a large one takes minutes."""
    return "posterior" not in name or cells <= (10**4 if "mtlr" in name else 10**6)


def run(command, names, limit):
    """Each job's report. One that fails or passes the limit has none, and the rest go on."""
    reports = {}
    while names:
        current = None
        with subprocess.Popen([*map(str, command), *names], stdout=subprocess.PIPE) as process:
            timer = None
            for line in map(json.loads, process.stdout):
                if timer is not None:
                    timer.cancel()
                if (current := line.get("start")) is None:
                    reports[line.pop("name")] = line
                else:
                    timer = threading.Timer(limit, process.kill)
                    timer.start()
        if current is None:
            break
        timer.cancel()
        reports[current], names = None, names[names.index(current) + 1 :]
    return reports


def in_r(rows, columns, names, limit):
    data = Data(rows, columns)
    about = {
        "columns": list(data.table),
        "formulas": {name: data.formula(text) for name, text in FORMULAS.items()},
        "times": TIMES.tolist(),
    } | {"new_rows": NEW_ROWS, "seconds": SECONDS, "most_runs": MOST_RUNS}
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "about.json").write_text(json.dumps(about))
        data.table.to_numpy(float).T.tofile(Path(folder) / "table.bin")
        del data
        return run(["Rscript", PEERS / "corners.R", folder], names, limit)


def compare(rows, columns, names, options):
    def in_python(module):
        command = [sys.executable, "-m", "bench.corners.worker", module, rows, columns]
        return run(command, names, options.limit)

    ours, peers, table = in_python("ours"), {}, {}
    if "rust" in options.peers and has_module("survival"):
        peers["Rust"] = in_python("rust")
    if "others" in options.peers and has_module("sksurv") and has_module("lifelines"):
        peers["sksurv/lifelines"] = in_python("others")
    if "r" in options.peers and has_r("survival"):
        peers["R"] = in_r(rows, columns, names, options.limit)
    for name in names:
        if (own := ours.get(name)) is None:
            table[name] = {"remark": "no result"}
            continue
        table[name] = {"first": own["first"], "later": own["later"], "MB": (own["peak"] or 0) / 1e6}
        tried = {peer: found[name] for peer, found in peers.items() if name in found}
        remarks = [f"no result from {peer}" for peer, found in tried.items() if found is None]
        if done := {peer: found for peer, found in tried.items() if found is not None}:
            peer = min(done, key=lambda peer: done[peer]["later"])
            seconds = done[peer]["later"]
            table[name] |= {"peer": peer, "its time": seconds, "ratio": seconds / own["later"]}
            table[name] |= {"first ratio": done[peer]["first"] / own["first"]}
            remarks += ["under 2x"] * (seconds < 2 * own["later"])
        for peer, found in done.items():
            if own["answer"] and found["answer"]:
                gap = abs(found["answer"] / own["answer"] - 1)
                remarks += [f"DIFFERS from {peer} by {gap:.1e}"] * (gap > TOLERANCE)
        table[name]["remark"] = "; ".join(remarks)
    return pd.DataFrame.from_dict(table, "index").loc[names]


parser = argparse.ArgumentParser("python -m bench.corners", description=__doc__)
sizes = ["500x5", "50000x5", "50000x200", "5000000x5"]
parser.add_argument("--sizes", nargs="+", default=sizes, help="as ROWSxCOLUMNS")
parser.add_argument("--jobs", default="", help="a regular expression for the jobs' names")
parser.add_argument("--peers", nargs="*", default=["rust", "others", "r"])
parser.add_argument("--limit", type=float, default=60, help="seconds for all runs of a job")
options, differs = parser.parse_args(), False
for size in options.sizes:
    rows, columns = map(int, size.split("x"))
    names = sorted(n for n in JOBS if re.search(options.jobs, n) and suits(n, rows * columns))
    results = compare(rows, columns, names, options)
    print(f"\n{size}: seconds, and the memory that a later call adds")
    print(results.to_string(na_rep="", float_format="{:.3g}".format), flush=True)
    differs |= results.remark.str.contains("DIFFERS").any()
if differs:
    sys.exit("\nSome answers disagree.")
