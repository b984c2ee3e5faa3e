"""statsmodels' ``Summary`` and ``SimpleTable``, written out so that text stays text."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

WIDTH = 100

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[]*"},  # or they would be arguments of \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
}
_NUMBER = re.compile(r"-?(inf|[\d.]+(e[-+]\d+)?)")


class TextTable(SimpleTable):
    """Rows of text whose first cell is a label. With no header, they are labels and prose."""

    def __init__(
        self, title: str, header: Sequence[str] | None, rows: Sequence[Sequence[str]]
    ) -> None:
        self.head, self.body = list(header or []), [list(row) for row in rows]
        super().__init__([self.head] * bool(header) + self.body, title=title)

    def __reduce__(self) -> tuple[Any, ...]:
        return TextTable, (self.title, self.head, self.body)

    def natural_width(self) -> int:
        """Return the width of the text if nothing were wrapped."""
        return sum(self._widths()) + 2 * (len(self._widths()) - 1)

    def as_text(self, width: int = 0, **_: Any) -> str:
        """Return the table at a width, wrapping its labels or its prose to fit."""
        width = width or min(self.natural_width(), WIDTH)
        widths, spare = self._widths(), width - self.natural_width()
        elastic = 0 if self.head else len(widths) - 1
        share = max(spare, 0) // len(widths) if self.head else 0
        widths = [each + share for each in widths]
        widths[elastic] = max(
            widths[elastic] + spare - share * len(widths), min(widths[elastic], 8)
        )

        def lines(row: list[str]) -> list[str]:
            cells = [
                _wrap(cell, w) if j == elastic else [cell]
                for j, (cell, w) in enumerate(zip(row, widths))
            ]
            return [
                "  ".join(
                    c.rjust(w) if j and self.head else c.ljust(w)
                    for j, (c, w) in enumerate(zip(line, widths))
                ).rstrip()
                for line in zip_longest(*cells, fillvalue="")
            ]

        body = [line for row in self.body for line in lines(row)]
        if not self.head:
            return "\n".join([*_wrap(self.title, width), "=" * width, *body])
        title = [] if self.head[0] else _wrap(self.title, width)  # or the corner names the table
        return "\n".join([*title, *lines(self.head), *body])

    def as_html(self, **_: Any) -> str:
        """Return the table as HTML."""

        def row(cells: list[str], tag: str) -> str:
            sides = [
                "left",
                *["right;white-space:nowrap" if self.head else "left"] * (len(cells) - 1),
            ]
            tags = ["th", *[tag] * (len(cells) - 1)]
            inside = (
                f'<{t} style="text-align:{s};padding:2px 8px">{_html(c)}</{t}>'
                for t, s, c in zip(tags, sides, cells)
            )
            return f"<tr>{''.join(inside)}</tr>"

        style = "text-align:left;font-weight:bold;caption-side:top"
        caption = f'<caption style="{style}">{_html(self.title)}</caption>'
        head = (
            [f'<thead style="border-bottom:1px solid">{row(self.head, "th")}</thead>']
            if self.head
            else []
        )
        body = [row(cells, "td") for cells in self.body]
        table = '<table class="simpletable" style="border-collapse:collapse;margin-bottom:1.2em">'
        return "\n".join([table, caption, *head, "<tbody>", *body, "</tbody>", "</table>"])

    def as_latex_tabular(self, center: bool = True, **_: Any) -> str:
        """Return the table as LaTeX, which needs the booktabs package."""

        def row(cells: list[str]) -> str:
            return (
                " & ".join(
                    f"${c[0]}${c[1:]}" if c[:1] == "-" and _NUMBER.fullmatch(c) else _latex(c)
                    for c in cells
                )
                + r" \\"
            )

        long = self._widths()[0] > 24 and self.natural_width() > 80
        first = r"p{0.18\linewidth}" if long else "l"
        columns = first + "r" * (len(self.head) - 1) if self.head else r"lp{0.75\linewidth}"
        head = [row(self.head), r"\midrule"] if self.head else []
        lines = [
            rf"\textbf{{{_latex(self.title)}}}\par\nopagebreak\smallskip",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            *head,
            *map(row, self.body),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        size = r"\scriptsize" if self.head and self.natural_width() > 80 else r"\footnotesize"
        around = "center" if center else "flushleft"
        return "\n".join(
            [
                rf"\begin{{{around}}}{size}\setlength{{\tabcolsep}}{{3pt}}",
                *lines,
                rf"\end{{{around}}}",
            ]
        )

    def as_markdown(self) -> str:
        """Return the table as GitHub's Markdown."""
        head = self.head or [""] * len(self.body[0])
        rule = [":--", *["--:" if self.head else ":--"] * (len(head) - 1)]
        rows = [list(map(_markdown, head)), rule, *(list(map(_markdown, row)) for row in self.body)]
        return "\n".join(
            [f"**{_markdown(self.title)}**", "", *(f"| {' | '.join(row)} |" for row in rows)]
        )

    def as_csv(self, **_: Any) -> str:
        """Return the table as CSV."""
        return _csv([[self.title], *[self.head] * bool(self.head), *self.body])

    def _widths(self) -> list[int]:
        return [max(map(len, column)) for column in zip(*[self.head] * bool(self.head), *self.body)]


class Report(Summary):
    """A summary, as statsmodels' ``Summary``: its ``tables``, and ``notes`` to follow them."""

    def __init__(self, tables: list[TextTable], notes: list[str]) -> None:
        super().__init__()
        self.tables, self.notes = tables, notes
        self.extra_txt = "\n".join(f"[{i}] {note}" for i, note in enumerate(notes, start=1))

    def as_text(self) -> str:
        """Return the summary as text, no wider than 100 columns.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.summary().as_text().splitlines()[0]
        'Significance Regression'
        """
        width = min(
            max([80, *(table.natural_width() for table in self.tables if table.head)]), WIDTH
        )
        notes = [
            line
            for note in self._notes
            for line in textwrap.wrap(note, width, subsequent_indent="    ")
        ]
        return "\n\n".join([*(table.as_text(width) for table in self.tables), "\n".join(notes)])

    def as_html(self) -> str:
        """Return the summary as HTML.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.summary().as_html().count("<table") == len(res.summary().tables)
        True
        """
        notes = (
            f'<p style="max-width:50em;margin:0.3em 0">{_html(note)}</p>' for note in self._notes
        )
        return "\n".join([*(table.as_html() for table in self.tables), *notes])

    def as_latex(self) -> str:
        """Return the summary as LaTeX, which needs the booktabs package.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.summary().as_latex().count("toprule") == len(res.summary().tables)
        True
        """
        notes = (rf"{{\footnotesize\noindent {_latex(note)}\par}}" for note in self._notes)
        return "\n".join([*(table.as_latex_tabular() for table in self.tables), *notes])

    def as_markdown(self) -> str:
        """Return the summary as GitHub's Markdown.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.summary().as_markdown().splitlines()[0]
        '**Significance Regression**'
        """
        return "\n\n".join([*(t.as_markdown() for t in self.tables), *map(_markdown, self._notes)])

    def as_csv(self) -> str:
        """Return the summary as CSV.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.summary().as_csv().splitlines()[:2]
        ['Significance Regression', 'Formula,fat ~ x010 + x040 + x070 + x100']
        """
        return "\n".join(
            [*(table.as_csv() for table in self.tables), _csv([[n] for n in self._notes])]
        )

    def __repr__(self) -> str:
        return self.as_text()

    @property
    def _notes(self) -> list[str]:
        return str(self.extra_txt).splitlines()


def _wrap(text: str, width: int) -> list[str]:
    return (
        [text] if len(text) <= width and text.isprintable() else textwrap.wrap(text, width) or [""]
    )


def _html(text: str) -> str:
    # In a notebook, MathJax would read what lies between two dollar signs.
    return html.escape(text).replace("$", "<span>$</span>")


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&#@])", r"\\\1", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in " ".join(text.split())).replace("--", "-{}-")


def _csv(rows: list[list[str]]) -> str:
    def inert(cell: str) -> str:
        """Keep a spreadsheet from taking text for a formula."""
        formula = cell.lstrip()[:1] in ("=", "+", "-", "@") and not _NUMBER.fullmatch(cell)
        return "'" + cell if formula else cell

    def line(row: list[str]) -> str:
        out = io.StringIO()
        csv.writer(out).writerow(map(inert, row))  # whose own line ending makes it quote a lone CR
        return out.getvalue().removesuffix("\r\n") + "\n"

    return "".join(map(line, rows))
