"""Times jaxsurv's interfaces and its peers on one workload, and prints them with the ratios."""

import tempfile
from pathlib import Path

import numpy as np

from bench.harness import PEERS, has_module, has_r, interleave, run_script


def in_r(script, *packages):
    """A peer that gets the workload's columns as a file of doubles."""

    def run(columns, variant="none"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "data.bin"
            np.array(columns, float).tofile(path)
            command = ["Rscript", PEERS / "run.R"]
            return run_script(command, PEERS / script, path, len(columns), variant)

    return run, packages


def compare(output, ours, python_peers, r_peers, arguments, columns, first_call=2):
    """An answer is a row of estimates and a row of their standard errors.

    Args:
        ours: For each of jaxsurv's interfaces, its function and its target.
        python_peers: Functions by the name of the package that they need.
        r_peers: What `in_r` returns, by name.
        arguments: Of each function.
        columns: Gives the data for R.
    """
    installed = {name: function for name, function in python_peers.items() if has_module(name)}
    functions = {f"jaxsurv, {name}": function for name, (function, _) in ours.items()} | installed
    reports = dict(zip(functions, interleave(functions.values(), *arguments), strict=True))
    for name, (run, packages) in r_peers.items():
        if has_r(*packages):
            reports[name] = run(columns())
        else:
            output.missing(name, f"needs Rscript with {', '.join(packages)} and jsonlite")
    for name in sorted(python_peers.keys() - installed.keys()):
        output.missing(name, f"pip install {name}")
    best = next(iter(reports.values()))
    for name, report in reports.items():
        gap = np.abs((report.answer - best.answer) / best.answer[1]).max()
        output.row(name, report, output.agreement(name, gap, 0.05, "SE"))
    if peers := {name: report for name, report in reports.items() if "jaxsurv" not in name}:
        name, peer = min(peers.items(), key=lambda each: each[1].time)
        for own, (_, goal) in ours.items():
            output.target(
                f"{own} against {name}", peer.time / reports[f"jaxsurv, {own}"].time, goal
            )
        output.target(f"first call against {name}", peer.first / best.first, first_call)
