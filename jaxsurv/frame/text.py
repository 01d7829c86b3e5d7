"""Plain text that may not mean what it says: gaps, numbers and two spellings of one level."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from jaxsurv.frame.table import Column, Labels, as_numbers, parse_numbers
from jaxsurv.messages import listing, refuse_rows

#: The most levels that plain text may have if they read like dates or measurements.
MAX_MEASURED_LEVELS = 30

_NUMBER = re.compile(r"[-+−<>$€£]?\s?[\d.,' ]*\d[.,]?(?:[eE][-+]?\d+)?\s?[%€]?")  # noqa: RUF001
_MEASUREMENT = re.compile(r"[-+−<>~≤≥$€£(]?\s?\.?\d|\w{3,9}\.? \d\d?, \d")  # noqa: RUF001
#: How people and programs write a gap, as `spelling` leaves it. "None" is too often a real level.
_GAPS = {"", "?", "n/a", "n.a", "na", "nan", "nat", "null", "<na>", "#n/a", "#value!", "#div/0!"}
_DASHES = {"-", "--", "–", "—"}  # noqa: RUF001


def spelling(level: str) -> str:
    """What is left of a level without case, character width and stray punctuation."""
    return unicodedata.normalize("NFKC", level).casefold().strip(".,;: \0\u200b\ufeff")


def check_gaps(values: Labels, name: str, meant: Collection[str] = ()) -> None:
    """Refuse plain text that reads like a missing value, unless it is among the levels `meant`."""
    if values.declared:
        return
    # Beside "+", a dash is the result of a test.
    marks = _GAPS if any(level.startswith("+") for level in values.levels) else _GAPS | _DASHES
    gaps = [spelling(level) in marks and level not in meant for level in values.levels]
    if any(gaps):
        refuse_rows(
            values.lookup(gaps, False),
            f"`{name}` has text that looks like a missing value",
            "If it is one, say so when reading the file, as in pd.read_csv(..., "
            f"na_values=[{values.levels[gaps.index(True)]!r}]). If it is a real value, make the "
            "column categorical.",
            values.text(),
        )


def check_levels(values: Column, name: str) -> None:
    """Refuse plain text whose distinct values may not be distinct groups."""
    if not isinstance(values, Labels) or values.declared:
        return
    check_gaps(values, name)
    spellings = [spelling(level) for level in values.levels]
    counts = Counter(spellings)
    twins = [level for level, own in zip(values.levels, spellings, strict=True) if counts[own] > 1]
    if twins:
        raise ValueError(
            f"`{name}` has levels that differ only in case or punctuation: {listing(twins)}. "
            "Spell them alike, or make the column categorical if they really differ."
        )


def numbered(column: Column, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's identifier as a number from 0, or -1 if it is missing; and each number's value."""
    check_levels(column, name)
    if isinstance(column, Labels):
        return column.codes.astype(np.intp, copy=False), np.array(column.levels, object)
    return pd.factorize(column)


def spells_numbers(values: Labels, name: str) -> bool:
    """Whether plain text is a numeric variable rather than a factor. If it is unclear, say so."""
    if values.declared:
        return False
    numbers, as_factor = parse_numbers(values.levels), f"If it is a factor, write C({name})."
    look_numeric = values.lookup((bool(_NUMBER.fullmatch(v)) for v in values.levels), False)
    if look_numeric.sum() > (values.codes >= 0).sum() / 2:
        as_numbers(values, name, as_factor)
        if np.all(numbers == numbers.round()):
            raise ValueError(
                f"`{name}` holds whole numbers as text, such as {listing(values.levels[:3])}. "
                f"If it is a quantity, write I({name}) or convert the column. {as_factor}"
            )
        return True
    check_levels(values, name)
    measured = [level for level in values.levels if _MEASUREMENT.match(level)]
    if len(measured) > max(MAX_MEASURED_LEVELS, len(values.levels) / 2):
        raise ValueError(
            f"`{name}` is text with {len(values.levels)} different values, most of which read like "
            f"measurements or dates, such as {listing(measured[:3])}. If it is a quantity, "
            f"convert the column to plain numbers. {as_factor}"
        )
    return False
