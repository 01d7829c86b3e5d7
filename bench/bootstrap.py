"""The bootstrap of a small fit, beside loops over R's bare fitters."""

import numpy as np

from bench import weibull_fit
from bench.comparison import in_r
from bench.harness import has_r, measure, run

REPLICATES = 1000


def refits(name, rows, columns):
    import jaxsurv as js

    model = js.Cox() if name == "Cox" else js.Parametric(js.Weibull)
    data, names = weibull_fit.table(rows, columns)
    fit = js.fit("Surv(time, event) ~ .", data, model)
    return measure(lambda: js.bootstrap(fit, REPLICATES, progress=False).draws[names].std())


def main(output, rows=1000, columns=5):
    script, packages = in_r("bootstrap.R", "survival")
    for name in ("Weibull", "Cox"):
        output.heading(
            f"{REPLICATES:,} bootstrap refits of a {name} model, {rows:,} rows x {columns}"
        )
        output.row("jaxsurv", ours := run(refits, name, rows, columns))
        if not has_r(*packages):
            output.missing("R survival", "needs Rscript with survival and jsonlite")
            continue
        peer = script(weibull_fit.r_columns(rows, columns), name)
        gap = np.abs(peer.answer / ours.answer - 1).max()
        output.row("R survival", peer, output.agreement(name, gap, 0.15, "of the errors"))
        output.target("against R", peer.time / ours.time, 2)
        output.target("first call against R", peer.first / ours.first, 2)
