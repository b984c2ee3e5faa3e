"""Run the manual's examples. ``python -m tests.manual`` rewrites their output and pictures."""

import contextlib
import io
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib as mpl
import pandas as pd

from tests.support import ROOT, shared

PAGES = [ROOT / "README.md", *sorted((ROOT / "vignettes").rglob("*.md"))]
FILES = {"kamyr.csv.gz": "awkward", "forages.csv.gz": "classes"}  # that may not be shipped
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n.*?```\n)?", re.DOTALL)


def rendered(page, folder):
    """Return a page with each example followed by what it prints now."""
    mpl.use("Agg")
    namespace, text = {}, page.read_text(encoding="utf-8")
    for name in (name for name in FILES if f'"{name}"' in text):
        shutil.copy(shared("data", FILES[name], name), folder)

    def run(match):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(match[1], str(page), "exec"), namespace)
        output = "".join(f"{line.rstrip()}\n" for line in printed.getvalue().splitlines())
        return f"```python\n{match[1]}```\n" + (f"\n```text\n{output}```\n" if output else "")

    with (
        contextlib.chdir(folder),
        pd.option_context("display.width", 100, "display.max_columns", 20),
        mpl.rc_context({"savefig.dpi": 80}),
    ):
        return EXAMPLE.sub(run, text)


if __name__ == "__main__":
    for page in PAGES:
        with tempfile.TemporaryDirectory() as folder:
            page.write_text(rendered(page, folder), encoding="utf-8")
            for picture in Path(folder).glob("*.png"):
                shutil.copy(picture, ROOT / "vignettes" / "figures")
