"""One subject's history and risk, gathered for a figure."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxsurv.frame.table import Labels, Table, label
from jaxsurv.frame.timeline import Timeline
from jaxsurv.messages import listing

_MOST_MARKERS = 6


def plot_patient(
    self: Any,
    data: Any,
    id: Any = None,
    *,
    horizon: float | None = None,
    landmark: float | None = None,
    level: float = 0.95,
    save: str | Path | None = None,
) -> Any:
    """For a partly conditional model: one subject's markers, beside its risk from a landmark.

    Args:
        data: Visits. They need no outcome.
        id: The subject, if the table has several.
        horizon: How far past the landmark to draw. By default the mean time that the fitted
            visits were followed, or a logistic model's own horizons.
        landmark: By default the subject's last visit. Later visits are not shown or used.
        level: Of the band.
        save: A file to write the figure to.

    Returns:
        The axes of each marker, and last those of the risk.
    """
    from jaxsurv.plots.patient import Marker, patient

    history = self._specification.history
    if history is None:
        raise ValueError("Only a js.PartlyConditional model has visits to plot.")
    columns = Table(data).read(self._visits)
    timeline = Timeline.of(columns, history.id, history.time)
    ids = [label(each) for each in timeline.ids[np.unique(timeline.subject[timeline.order])]]
    if (ids[0] if id is None and len(ids) == 1 else label(id)) not in ids:
        raise ValueError(f"Choose a subject with `id`; the table has {listing(ids)}, not {id!r}.")
    name, rows = ids[0] if id is None else label(id), timeline.order
    rows = rows[timeline.subject[rows] == [*map(label, timeline.ids)].index(name)]
    landmark = timeline.time[rows].max() if landmark is None else landmark
    if not len(rows := rows[timeline.time[rows] <= landmark]):
        raise ValueError(f"Subject {name} has no visit by the landmark {landmark:g}.")
    own = {n: c[rows].text() if isinstance(c, Labels) else c[rows] for n, c in columns.items()}
    columns = {n: column[rows] for n, column in columns.items()}
    timeline = Timeline.of(columns, history.id, history.time)

    markers = [
        Marker(
            fit.formula.partition(" ~ ")[0], fit.values(columns), fit.paths(columns, timeline).blup
        )
        for fit in history.markers
    ]
    fitted = Timeline.of(self._visits, history.id, history.time)
    plain = [n for n in self._visits if n not in (history.id, history.time, *history.columns)]
    clocks = fitted.clocks(self._visits, plain)
    for each in plain:
        column = self._visits[each]
        if each not in clocks and not isinstance(column, Labels) and fitted.varies(column):
            markers.append(Marker(each, np.asarray(columns[each], float), None))
    times = getattr(self._specification.model, "horizon", None)
    if times is None:
        times = np.linspace(0, self._typical_horizon if horizon is None else horizon, 201)
    risk = self.predict(own, landmark=landmark).risk(np.sort(np.ravel(times)))
    title = f"{history.id} {name}"
    return patient(
        title, history.time, timeline.time, markers[:_MOST_MARKERS], landmark, risk, level, save
    )
