"""The test of what one given direction adds (the paper's section 3.1)."""

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.inference.robust_tests import robust_gain
from sigmodels.inference.sequence import FitSequence, Verdict
from sigmodels.path.fit import Fit


def gain_test(fits: FitSequence, before: Fit) -> Verdict:
    """Test the next direction's own tau, against its own residuals if least squares has none."""
    if fits.robust is not None:
        return robust_gain(fits, before)
    after, noise = fits.tested_at(before.count + 1), fits.yardstick
    name = f"{'F test' if noise is None else noise.test_name} of what the direction adds"
    if noise is None:
        if (df := fits.ols.df_total - after.count) < 1:  # it would fit any response exactly
            return Verdict(0.0, 0.0, 1.0, name)
        noise = fits.noise.estimate(fits.ols, after.resid, df)
    tau = float(np.sum(((before.resid - after.resid) @ noise.mixing.forward) ** 2))
    verdict = Verdict(tau, noise.rank, noise.trace_null(noise.rank).sf(tau), name)
    return verdict if fits.yardstick else fits.for_choice_of_scaling(verdict)


def best_of(candidates: int, verdict: Verdict) -> Verdict:
    """Allow for a direction's having been the best of several."""
    pvalue = float(-np.expm1(scipy.special.xlog1py(candidates, -verdict.pvalue)))
    return verdict._replace(pvalue=pvalue, test=f"{verdict.test}, Sidak-adjusted for the search")
