"""Frames as the manual's tables.

Pipe a study or a benchmark to ``python -m tests.studies.markdown``, and each table that it prints
replaces the one with the same header in vignettes/validation/.
"""

import math
import re
import sys

from tests.support import ROOT

TABLE = re.compile(r"(^\|.*\n)(?:\|.*\n)+", re.MULTILINE)


def table(frame, spec=".3f"):
    def cell(value):
        if isinstance(value, float):
            return "" if math.isnan(value) else format(value, spec)
        return str(value)

    rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.to_numpy(dtype=object).tolist()]
    return "".join(f"| {' | '.join(map(cell, row))} |\n" for row in rows)


def refresh(printed):
    tables = {match[1]: match[0] for match in TABLE.finditer(printed)}
    for page in (ROOT / "vignettes" / "validation").glob("*.md"):
        text = page.read_text(encoding="utf-8")
        page.write_text(TABLE.sub(lambda old: tables.pop(old[1], old[0]), text), encoding="utf-8")
    if tables:
        sys.exit("No page has a table with the header:\n" + "".join(tables))


if __name__ == "__main__":
    refresh(sys.stdin.read())
