"""Which terms are fixed: kept out of the restriction, as the intercept is."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from sigmodels.formula.blocks import Block, Plain, Product
from sigmodels.formula.design import Design
from sigmodels.linalg.arrays import Array, column_squares, qr_triangle, ratio

ALIASED = 1e-6  # of a column's length: with less than this of its own, the others determine it
FEW_COLUMNS = 10  # so few may be fixed if each has 4 rows


def with_fixed_settled(
    design: Design, n_rows: int, factors: bool, root_of: Callable[[Sequence[Block]], Array]
) -> Design:
    """Check the terms in ``fixed()``, and add to them the main effects of ``factors`` if asked.

    Shrinking a factor's contrasts would make the predictions depend on its reference level. So a
    few interactions with factors are fixed too, with the terms within them. Where a term cannot be
    fixed, each of its levels gets a column, and they are all shrunk alike.
    ``root_of`` gives rows with the cross-products of the intercept, if any, and some terms.
    """
    main = sorted(filter(_is_main_effect, design.predictors), key=_width) if factors else []
    if not (design.fixed or (factors and any(map(_has_reference, design.predictors))) or main):
        return design
    if (count := len(design.z_labels)) > n_rows - 2:
        raise ValueError(f"{n_rows} rows are too few for {count} fixed columns; fix fewer terms")
    affordable = [[block] for block in _affordable(main, n_rows)]
    predictors, crossed = (
        _with_interactions(design.predictors) if factors else (design.predictors, [])
    )
    spent = sum(_width(block) for (block,) in affordable) + sum(map(_width, crossed))
    if crossed and len(affordable) == len(main) and spent <= min(n_rows / 4, FEW_COLUMNS):
        affordable.append(crossed)
    terms = [*design.fixed, *chain(*affordable)]
    root = root_of(terms) if terms else np.eye(count)
    root = ratio(root, np.sqrt(column_squares(root)))
    if (own := _own_lengths(root[:, :count])).min(initial=1.0) < ALIASED:
        raise ValueError(
            f"the fixed term {design.z_labels[int(np.argmax(own < ALIASED))]} is constant, or "
            "follows from the fixed terms before it; leave it out, or take it out of fixed()"
        )
    kept, chosen = list(range(count)), list[Block]()
    for blocks in affordable:
        columns = list(range(count, count := count + sum(map(_width, blocks))))
        if _own_lengths(root[:, kept + columns]).min(initial=1.0) >= ALIASED:
            kept, chosen = kept + columns, chosen + blocks
    ids = set(map(id, chosen))
    predictors = predictors if crossed and id(crossed[0]) in ids else design.predictors
    return replace(
        design,
        fixed=[*(block for block in predictors if id(block) in ids), *design.fixed],
        predictors=[_symmetric(b) if factors else b for b in predictors if id(b) not in ids],
    )


def _with_interactions(predictors: list[Block]) -> tuple[list[Block], list[Block]]:
    """Find the interactions that have a reference level, and the terms within them but factors.

    Return the predictors with each such plain column as a block of its own, and those blocks.
    """
    spans = [_names(b) for b in predictors if _has_reference(b) and not _is_main_effect(b)]
    inside, blocks = set[str]().union(*spans), list[Block]()
    for block in predictors:
        if isinstance(block, Product) or inside.isdisjoint(block.names):
            blocks.append(block)
            continue
        for _, run in groupby(zip(block.names, block.labels), lambda pair: pair[0] in inside):
            blocks.append(Plain(*map(list, zip(*run))))

    def is_within(block: Block) -> bool:
        if isinstance(block, Plain):
            return inside.issuperset(block.names)
        return not _is_main_effect(block) and any(_names(block) <= span for span in spans)

    return blocks, list(filter(is_within, blocks))


def _affordable(main_effects: list[Block], n_rows: int) -> list[Block]:
    """Return the smallest factors, as far as they leave 10 rows for each column, or 4 if few.

    Factors of one size are taken all or none, so that the order of the terms does not matter.
    """
    budget, taken = max(n_rows / 10, min(n_rows / 4, FEW_COLUMNS)), list[Block]()
    for _, alike in groupby(main_effects, key=_width):
        if sum(map(_width, more := [*taken, *alike])) > budget:
            break
        taken = more
    return taken


def _symmetric(block: Block) -> Block:
    """Recode treatment contrasts. A main effect of two levels is symmetric already."""
    if isinstance(block, Product) and _has_reference(block):
        return (
            block
            if _is_main_effect(block) and _width(block) == 1
            else Product.saturated(block.variables)
        )
    return block


def _has_reference(block: Block) -> bool:
    return isinstance(block, Product) and block.has_reference


def _names(block: Block) -> set[str]:
    return set(block.names if isinstance(block, Plain) else (v.name for v in block.variables))


def _is_main_effect(block: Block) -> bool:
    return isinstance(block, Product) and len(block.variables) == 1 and block.categorical


def _width(block: Block) -> int:
    return len(block.labels)


def _own_lengths(columns: Array) -> Array:
    """Return the length of what the columns before each leave of it."""
    lengths = np.abs(qr_triangle(columns).diagonal())
    return np.pad(lengths, (0, columns.shape[1] - len(lengths)))
