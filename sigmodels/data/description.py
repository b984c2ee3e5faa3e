"""What a stored result keeps of its data, in place of the rows."""

from typing import NamedTuple

from sigmodels.data.selection import RowCounts
from sigmodels.data.weighting import Weighting
from sigmodels.formula.design import Design


class Description(NamedTuple):
    """The members of a data set that describe it."""

    design: Design
    weighting: Weighting
    row_counts: RowCounts
