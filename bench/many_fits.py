"""Many small fits, and whole simulation studies, beside loops over R's bare fitters."""

from dataclasses import replace

import jax
import numpy as np

import jaxsurv as js
from bench.comparison import in_r
from bench.harness import has_r, measure, run

SETS, REPLICATES = 2000, 100_000
MODELS = {"Weibull": (js.Parametric(js.Weibull), 25), "Cox": (js.Cox(), 3)}


def draw(key, rows, columns):
    first, second = jax.random.split(key)
    x = jax.random.normal(first, (rows, columns))
    law = js.Weibull(1.5, jax.numpy.exp(x @ np.linspace(0.5, -0.5, columns)))
    return x, js.simulate(second, law, censoring=js.Exponential(0.4))


def data_sets(rows, columns):
    with jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(0), SETS)
        return jax.tree.map(np.array, jax.jit(jax.vmap(lambda k: draw(k, rows, columns)))(keys))


def given_data(name, rows, columns):
    xs, ys = data_sets(rows, columns)
    fits = js.batched(lambda x, y: js.maximize(MODELS[name][0], x, y))

    def call():
        found = fits(xs, ys)
        return [found.params["coef"][:, 0], found.std_error["coef"][:, 0]]

    return measure(call)


def whole_study(name, rows, columns, replicates):
    """Every call compiles. Its answer is the seconds spent running, and the results' bytes."""

    def replicate(key, scenario):
        return js.maximize(MODELS[name][0], *draw(key, rows, columns))

    def call():
        study = js.study(replicate, replicates=replicates, progress=False)
        return [study.seconds["run"], sum(a.nbytes for a in jax.tree.leaves(study.results))]

    js.study  # noqa: B018  Imports pandas.
    return measure(call, runs=1)


def main(output, rows, columns):
    (script, packages), (xs, ys) = in_r("many_fits.R", "survival"), data_sets(rows, columns)
    table = [np.repeat(range(SETS), rows), ys.time.ravel(), ys.event.ravel(), *np.vstack(xs).T]
    for name, (_, goal) in MODELS.items():
        output.heading(f"{SETS:,} {name} fits with standard errors, {rows:,} rows x {columns} each")
        output.row("jaxsurv, batched", ours := run(given_data, name, rows, columns))
        if with_r := has_r(*packages):
            peer = script(table, name)
            gap = np.abs((peer.answer - ours.answer) / ours.answer[1]).max()
            output.row("R survival", peer, output.agreement(name, gap, 1e-3, "SE"))
            output.target("against R", peer.time / ours.time, goal)
        else:
            output.missing("R survival", "needs Rscript with survival and jsonlite")

        output.heading("The same as a study that also simulates its data; compiling is included")
        for count in (REPLICATES // 10, REPLICATES):
            ours = run(whole_study, name, rows, columns, count)
            seconds, size = ours.answer[0]
            remark = f"{seconds:.2f} s running, {size / 1e6:.0f} MB of results"
            output.row(f"jaxsurv, {count:,}", ours, remark)
        if with_r:
            peer = script(table, f"{name} study")
            scale = REPLICATES / SETS
            peer = replace(peer, first=peer.first * scale, times=[peer.time * scale])
            output.row(f"R, {scale:g} x {SETS:,}", peer)
            output.target("running, against R", peer.time / seconds, 2)
            output.target("first call against R", peer.first / ours.first, 2)
