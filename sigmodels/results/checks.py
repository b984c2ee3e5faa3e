"""Whether a fit's errors are as its tests assume."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sigmodels.inference import assumptions
from sigmodels.inference.model import Model
from sigmodels.linalg.arrays import EXACT_FIT, squares
from sigmodels.options import ROBUST
from sigmodels.results.observations import Observations, fixed_scores


def departures(model: Model, rows: Observations, correlated: bool) -> Iterator[dict[str, Any]]:
    """Yield those that nothing allows for; ``correlated`` says that the weighting does."""
    errors, df = rows.whitened_resid, model.quality.df_resid
    if df.min() < len(errors) / 2:  # so close a fit hides what its errors are like
        if not model.is_validated or model.fits.cv.folds.trains is not None:
            return
        at, held_out = model.fits.cv.residuals(model.fit.count)
        errors, df = held_out[np.argsort(at)], np.full(len(df), len(at))
    correlated = correlated or model.fits.units is not None or model.cov_type in ("HAC", "cluster")
    lead, fixed = int(model.equation.intercept), errors[:, :0]
    if len(model.equation.fixed_root) > lead:
        fixed = fixed_scores(rows.x, model.equation)[:, lead:]
    for j, e in enumerate(errors.T):
        if df[j] < 5 or squares(e) <= (100 * EXACT_FIT) ** 2 * model.quality.tss[j]:
            continue
        found = list(assumptions.outlier(e, df[j]))
        if not correlated:
            found += assumptions.autocorrelation(e, rows.observed[:, j])
        if model.cov_type not in ROBUST:
            found += assumptions.unequal_variance(e, rows.fitted[:, j], fixed)
        for each in found:
            row = rows.named(each.row) if each.kind == "outlier" else ""
            yield {"response": j, "kind": each.kind, "size": each.size, "row": row}
