"""The terms of a design, as they are tested: each with its columns."""

from collections.abc import Hashable
from typing import NamedTuple

from sigmodels.formula.blocks import Plain
from sigmodels.formula.design import Design


class Term(NamedTuple):
    """Its positions among the parameters, and those of the interactions that contain it."""

    columns: list[int]
    higher: list[int]


def terms_of(design: Design, ranges: bool = True) -> dict[Hashable, Term]:
    """Return each term but the intercept. Unless ``ranges``, each plain column is one."""
    within = {
        column: name for name, columns in design.ranges.items() for column in columns if ranges
    }
    terms, variables = dict[Hashable, Term](), dict[Hashable, set[str]]()
    start, n_fixed = int(design.intercept), len(design.z_labels)
    fixed_ranges = set[Hashable]()
    for block in design.right:
        columns = range(start, start := start + len(block.labels))
        if isinstance(block, Plain):
            for column, name, key in zip(columns, block.names, block.labels):
                if name in within and (column < n_fixed or within[name] not in fixed_ranges):
                    key = within[name]
                    fixed_ranges.update([key] * (column < n_fixed))
                terms.setdefault(key, Term([], [])).columns.append(column)
                variables.setdefault(key, set()).add(name)
        else:
            key = ":".join(variable.name for variable in block.variables)
            terms[key], variables[key] = Term(list(columns), []), {v.name for v in block.variables}
    interactions = [b for b in design.right if not isinstance(b, Plain) and b.variables[1:]]
    for names in ([variable.name for variable in block.variables] for block in interactions):
        for key, own in variables.items():
            if own < set(names) or (key in design.ranges and not own.isdisjoint(names)):
                terms[key].higher.extend(terms[":".join(names)].columns)
    return terms
