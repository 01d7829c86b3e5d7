"""Times six jobs on JAX's default device, beside textbook JAX, and writes JSON and a table."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

#: Each job's title, and by how much the two answers may differ.
JOBS = {
    "gradient": ("Likelihood gradient", 1e-2),
    "large_fit": ("One large fit", 1e-3),
    "small_fits": ("Many small fits", 1e-2),
    "chains": ("Many chains", 1e-2),
    "curves": ("Marginal curves", 1e-3),
    "neural": ("Neural MTLR", 0.1),
}
HEADINGS = ["Job", "Code", "Size", "Compile, s", "Run, s", "Throughput", "Peak MB", "Ratio"]


def run(job, ours, dtype, seconds):
    """A process for each, since a device's peak memory cannot be reset. This one never opens it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "row.json"
        command = [sys.executable, "-m", "bench.device.jobs", json.dumps([job, ours, dtype]), path]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
        except subprocess.TimeoutExpired:
            return {"error": f"stopped after {seconds:.0f} s"}
        if done.returncode:
            return {"error": (done.stderr.strip() or "the process died").splitlines()[-1][:200]}
        return json.loads(path.read_text())


def line(row):
    if "error" in row:
        return [JOBS[row["job"]][0], row["code"], row["error"], *[""] * 5]
    return [
        JOBS[row["job"]][0],
        row["code"],
        row["size"],
        f"{row['compile_seconds']:.1f}",
        f"{row['seconds']:.3g}",
        f"{row['throughput']:.3g} {row['unit']}",
        "" if row["peak_bytes"] is None else f"{row['peak_bytes'] / 1e6:.0f}",
        f"{row['ratio']:.1f}x" + ", ANSWERS DIFFER" * (not row["agrees"]) if "ratio" in row else "",
    ]


def main():
    parser = argparse.ArgumentParser("python -m bench.device", description=__doc__)
    parser.add_argument("--dtype", choices=["float32", "float64"], help="by default the widest")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seconds", type=float, default=290, help="the limit for all jobs")
    parser.add_argument("--output", type=Path, default=Path("device-benchmark.json"))
    options, rows = parser.parse_args(), []
    end = time.monotonic() + options.seconds
    # jaxsurv's runs come first, so that a slow textbook version cannot use up their time.
    turns = [(job, ours) for ours in (True, False) for job in options.only]
    for place, (job, ours) in enumerate(turns):
        left, code = max(end - time.monotonic(), 0), "jaxsurv" if ours else "textbook"
        print(f"{JOBS[job][0]}, {code}", file=sys.stderr, flush=True)
        share = min(left, 3 * left / (len(turns) - place))
        rows.append({"job": job, "code": code} | run(job, ours, options.dtype, share))
    pairs = list(zip(rows, rows[len(options.only) :], strict=False))
    for own, plain in pairs:
        if "error" not in own | plain:
            gap = np.abs(np.subtract(own["answer"], plain["answer"])).max()
            own["ratio"] = own["throughput"] / plain["throughput"]
            own["agrees"] = bool(gap <= JOBS[own["job"]][1])
    about = next((row for row in rows if "error" not in row), None)
    cells = [HEADINGS, ["---"] * len(HEADINGS), *(line(row) for pair in pairs for row in pair)]
    table = "".join(f"| {' | '.join(each)} |\n" for each in cells)
    table = ((about and "{device}, {precision}, JAX {jax}\n\n".format(**about)) or "") + table
    options.output.write_text(json.dumps(rows, indent=1))
    options.output.with_suffix(".md").write_text(table)
    print(table)
    return any("error" in own or own.get("agrees") is False for own, _ in pairs)


if __name__ == "__main__":
    sys.exit(main())
