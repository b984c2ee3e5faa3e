"""What a column holds, whatever dtype it came in: numbers, or the levels of a factor."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from sigmodels.linalg.arrays import Array, Index

MOST_CODES = 12  # whole numbers written as text are a factor's codes only if there are this few

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TEMPORAL = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}
_LOOKS_NUMERIC = re.compile(r"[<>$€£]?\s?[-+\u2212]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%$€£]?")
_WHOLE = re.compile(r"[-+]?\d+")
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}([ T].*)?")


def is_temporal(column: pd.Series) -> bool:
    """Say whether a column holds dates, times or durations."""
    return column.dtype.kind in "mM" or types.infer_dtype(column, skipna=True) in _TEMPORAL


def holds_numbers(column: pd.Series, name: str) -> bool:
    """Tell numbers from levels, and refuse text that is neither."""
    if isinstance(column.dtype, pd.CategoricalDtype) or types.is_bool_dtype(column.dtype):
        return False
    if types.is_numeric_dtype(column.dtype) or types.infer_dtype(column, skipna=True) in _NUMERIC:
        return True
    codes, levels = factorize(column)
    cells = [str(level) for level in levels]
    if is_temporal(column) or not cells:
        return not cells
    numeric = [_looks_numeric(cell) for cell in cells]
    counts = np.bincount(codes[codes >= 0])[numeric]
    # A sensor may read "Bad" most of the time. Unlike codes, readings have decimals, or vary.
    readings = len(counts) > MOST_CODES or 2 * len(counts) > max(counts.sum(), 4)
    readings |= any(own and not _WHOLE.fullmatch(cell) for cell, own in zip(cells, numeric))
    if 2 * counts.sum() < np.sum(codes >= 0) and not (readings and 2 * len(counts) >= len(cells)):
        return False
    if not all(map(_WHOLE.fullmatch, cells)):
        return True  # and reading them names any cell that is not a number
    if len(cells) <= min(MOST_CODES, len(column) // 2):
        return False
    raise ValueError(
        f"column {name!r} holds whole numbers as text, such as {cells[0]!r}; convert it with "
        f"pd.to_numeric, use C({quoted(name)}) for a factor, or leave it out with - {quoted(name)}"
    )


def _looks_numeric(cell: str) -> bool:
    return bool(_LOOKS_NUMERIC.fullmatch(cell)) and not _DATE.fullmatch(cell)


def numbers(column: pd.Series, name: str) -> Array:
    """Return a column as float64, with NaN for gaps."""
    if column.dtype.kind == "c" or (column.dtype.kind not in "biuf" and is_temporal(column)):
        raise TypeError(f"column {name!r} has dtype {column.dtype}; convert it to real numbers")
    if types.is_numeric_dtype(column.dtype) or types.is_bool_dtype(column.dtype):
        return np.array(column.to_numpy(dtype=float, na_value=np.nan))
    codes, levels = factorize(column)
    values = np.full(len(levels) + 1, np.nan)
    for code, cell in enumerate(levels):
        try:
            values[code] = float(cell)
        except (TypeError, ValueError):
            row = label_of(column.index, int(np.argmax(codes == code)))
            raise ValueError(
                f"column {name!r} should hold numbers, but row {row} holds {cell!r}; correct the "
                f"cell, read the file with decimal=, thousands= or na_values=, or use "
                f"C({quoted(name)}) for a factor"
            ) from None
    return values[codes]


def factorize(values: Any) -> tuple[Index, list[Any]]:
    """Return codes, -1 for a gap, and plain Python levels, with text made ``plain``."""
    codes, found = pd.factorize(pd.Series(values, copy=False))
    levels = [level.item() if isinstance(level, np.generic) else level for level in found.tolist()]
    if (cleaned := [plain(level) for level in levels]) != levels:
        merged, found = pd.factorize(pd.Series(cleaned, dtype=object))
        codes, levels = np.append(merged, -1)[codes], found.tolist()
    if len(kept := distinct(levels)) < len(levels):
        place = {folded(level): i for i, level in enumerate(kept)}
        codes, levels = np.array([*(place[folded(v)] for v in levels), -1])[codes], kept
    return codes, levels


def folded(level: Any) -> Any:
    """Return what a level shares with those that differ only in the form of a letter or a space."""
    return unicodedata.normalize("NFKC", level) if isinstance(level, str) else level


def distinct(levels: Iterable[Any]) -> list[Any]:
    """Keep one spelling of each level: of several, the plainest."""
    kept: dict[Any, Any] = {}
    for level in levels:
        other = kept.setdefault(folded(level), level)
        kept[folded(level)] = level if other == level else min(other, level)
    return list(kept.values())


def plain(level: Any) -> Any:
    """Strip text, and compose its accents, so that what looks the same is the same."""
    return unicodedata.normalize("NFC", level.strip()) or None if isinstance(level, str) else level


def composed(column: pd.Series) -> pd.Series:
    """Return a column with the accents of any text composed, so that it compares as it looks."""
    if column.dtype.kind != "O":
        return column
    texts = (cell for cell in column.dropna().unique() if isinstance(cell, str))
    apart = {
        t: unicodedata.normalize("NFC", t) for t in texts if not unicodedata.is_normalized("NFC", t)
    }
    return column.astype(object).replace(apart) if apart else column


def refuse_misread(levels: list[Any], name: str) -> None:
    """Refuse levels that are more likely one level typed in two ways, or a sensor's readings."""
    way_out = f"write C({quoted(name)}) if they are all different levels"
    spellings: dict[str, str] = {}
    for level in (level for level in levels if isinstance(level, str)):
        if (other := spellings.setdefault(level.casefold(), level)) != level:
            raise ValueError(
                f"{name!r} has the levels {other!r} and {level!r}, which differ only in case; make "
                f"them one with .str.lower(), or {way_out}"
            )
    text = [level for level in levels if not _looks_numeric(str(level))]
    if text and len(levels) - len(text) > max(MOST_CODES, len(text)):
        raise ValueError(
            f"{name!r} should hold numbers, but holds {text[0]!r}; read the file with na_values=, "
            f"or {way_out}"
        )


def refuse_identifier(column: pd.Series, name: str, unnamed: bool = False) -> None:
    """Refuse a column that names or dates its rows, which no one means as a factor.

    If the formula does not name it, so too one that names samples with a few replicates each.
    """
    codes, levels = factorize(column)
    dated = is_temporal(column) or (bool(levels) and all(_DATE.fullmatch(str(v)) for v in levels))
    rows = np.sum(codes >= 0)
    if (
        dated
        or len(levels) > max(0.6 * rows, 2)
        or (unnamed and len(levels) > max(rows / 5, MOST_CODES))
    ):
        what = "dates" if dated else f"{len(levels)} different labels in {len(column)} rows"
        raise ValueError(
            f"column {name!r} holds {what}; leave it out with - {quoted(name)}, convert it to "
            f"numbers, or write C({quoted(name)}) if it is meant as a factor"
        )


def quoted(name: str) -> str:
    """Return a column's name as a formula spells it."""
    return name if name.isidentifier() else f"`{name}`"


def rows_named(index: pd.Index, positions: Index) -> str:
    """Return the labels of the first few of some rows, for a message."""
    shown = ", ".join(label_of(index, position) for position in positions[:5])
    more = f" and {len(positions) - 5} more" if len(positions) > 5 else ""
    return f"row{'s' * (len(positions) > 1)} {shown}{more}"


def label_of(index: pd.Index, position: int) -> str:
    """Return a row's label for a message."""
    return repr(index[position : position + 1].tolist()[0])
