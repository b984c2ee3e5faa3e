"""Frames as the manual's tables."""

import math


def table(frame, spec=".3f"):
    def cell(value):
        if isinstance(value, float):
            return "" if math.isnan(value) else format(value, spec)
        return str(value)

    rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.to_numpy(dtype=object).tolist()]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in rows)
