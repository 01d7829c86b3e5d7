"""How a fit ended."""

from enum import IntEnum


class Status(IntEnum):
    """Fits report one of these as an integer array, so that a failure does not end a batch."""

    CONVERGED = 0
    INVALID_DATA = 1
    NO_EVENTS = 2
    NOT_UNIQUE = 3
    INFINITE = 4
    NOT_CONVERGED = 5
    # Only `js.finding` gives these.
    NOT_MIXED = 6
    DIVERGED = 7
    NOT_FINITE = 8

    @property
    def explanation(self) -> str:
        """The cause and its remedy, in words."""
        return _EXPLANATIONS[self]


class FitError(ValueError):
    """The data do not determine the model. `status` says why."""

    def __init__(self, message: str, status: Status = Status.NOT_CONVERGED) -> None:
        super().__init__(message)
        self.status = status


_EXPLANATIONS = {
    Status.CONVERGED: "A finite, unique optimum was reached.",
    Status.INVALID_DATA: (
        "The likelihood is undefined. Look for missing or infinite values, invalid times or "
        "weights, an event at time 0, or a single cluster."
    ),
    Status.NO_EVENTS: (
        "There are no events, so the time scale cannot be estimated. Check the event indicator."
    ),
    Status.NOT_UNIQUE: (
        "The estimate is not unique: some terms are constant or linearly dependent. Drop one of "
        "them, or centre a variable before taking its powers."
    ),
    Status.INFINITE: (
        "The likelihood keeps rising as an estimate goes to infinity, as when a level has no "
        "events or a covariate orders them perfectly. Merge or drop that level or term, or use "
        "`js.sample`, whose priors keep it finite."
    ),
    Status.NOT_CONVERGED: (
        "The optimiser did not reach an optimum. There may be none, as when there are too few "
        "distinct event times. Simplify the model, or raise `max_steps`."
    ),
    Status.NOT_MIXED: "The chains disagree. Raise `warmup` and `draws`, or tighten the priors.",
    Status.DIVERGED: "Many transitions diverged. Raise `target_accept`, or tighten the priors.",
    Status.NOT_FINITE: "An estimate or its error is NaN or infinite. Rerun that replicate alone.",
}
