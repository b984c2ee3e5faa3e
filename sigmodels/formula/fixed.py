"""Which terms are fixed: kept out of the restriction, as the intercept is."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from sigmodels.formula.blocks import Block, Product
from sigmodels.formula.design import Design
from sigmodels.linalg.arrays import Array, column_squares, qr_triangle, ratio

ALIASED = 1e-6  # of a column's length: with less than this of its own, the others determine it


def with_fixed_settled(
    design: Design, n_rows: int, factors: bool, root_of: Callable[[Sequence[Block]], Array]
) -> Design:
    """Check the terms in ``fixed()``, and add to them the main effects of ``factors`` if asked.

    Shrinking a factor's contrasts would make the predictions depend on its reference level. Where
    one cannot be fixed, each of its levels gets a column, and they are all shrunk alike.
    ``root_of`` gives rows with the cross-products of the intercept, if any, and some terms.
    """
    main = sorted(filter(_is_main_effect, design.predictors), key=_width) if factors else []
    if not (design.fixed or main):
        return design
    if (count := len(design.z_labels)) > n_rows - 2:
        raise ValueError(f"{n_rows} rows are too few for {count} fixed columns; fix fewer terms")
    affordable = _affordable(main, n_rows)
    root = root_of([*design.fixed, *affordable]) if design.fixed or affordable else np.eye(count)
    root = ratio(root, np.sqrt(column_squares(root)))
    if (own := _own_lengths(root[:, :count])).min(initial=1.0) < ALIASED:
        raise ValueError(
            f"the fixed term {design.z_labels[int(np.argmax(own < ALIASED))]} is constant, or "
            "follows from the fixed terms before it; leave it out, or take it out of fixed()"
        )
    kept, chosen = list(range(count)), set()
    for block in affordable:
        columns = list(range(count, count := count + _width(block)))
        if _own_lengths(root[:, kept + columns]).min(initial=1.0) >= ALIASED:
            kept += columns
            chosen.add(id(block))
    return replace(
        design,
        fixed=[*(block for block in design.predictors if id(block) in chosen), *design.fixed],
        predictors=[
            _symmetric(b) if factors else b for b in design.predictors if id(b) not in chosen
        ],
    )


def _affordable(main_effects: list[Block], n_rows: int) -> list[Block]:
    """Return the smallest factors, as far as they leave 10 rows for each column, or 4 if few.

    Factors of one size are taken all or none, so that the order of the terms does not matter.
    """
    budget, taken = max(n_rows / 10, min(n_rows / 4, 10)), list[Block]()
    for _, alike in groupby(main_effects, key=_width):
        if sum(map(_width, more := [*taken, *alike])) > budget:
            break
        taken = more
    return taken


def _symmetric(block: Block) -> Block:
    """Recode treatment contrasts. With two levels, they are symmetric already."""
    if not (isinstance(block, Product) and _is_main_effect(block) and _width(block) > 1):
        return block
    treatment = str(block.labels[0]).startswith(f"{block.variables[0].name}[T.")
    return Product.saturated(block.variables) if treatment else block


def _is_main_effect(block: Block) -> bool:
    return isinstance(block, Product) and len(block.variables) == 1 and block.categorical


def _width(block: Block) -> int:
    return len(block.labels)


def _own_lengths(columns: Array) -> Array:
    """Return the length of what the columns before each leave of it."""
    lengths = np.abs(qr_triangle(columns).diagonal())
    return np.pad(lengths, (0, columns.shape[1] - len(lengths)))
