"""Continuum power regression: PLS on U S^gamma V' in place of X = U S V'."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sigmodels.inference.effective_df import by_finite_differences, of_polynomial
from sigmodels.linalg.arrays import Array, ratio, squares
from sigmodels.methods.pls import leading_combination
from sigmodels.methods.significance import SR
from sigmodels.model.sequence import Method
from sigmodels.path.kernel import Regressor


def continuum(gamma: float, n_responses: int) -> Method:
    """Return the method that is least squares at gamma = 0, PLS at 1, and PCR in the limit."""

    def powered(fit: Regressor) -> Iterator[Array]:
        s, lack_of_fit = fit.equations.eigenbasis.s, fit.equations.eigenbasis.z
        scores = lack_of_fit[:, :0]
        while True:
            # A component that the scores already span holds only rounding, which a high power
            # would raise above all the rest. So leave it out, and measure from the next one.
            open_ = s * (squares(scores.mT) < 1 - 1e-15)
            power = (ratio(open_, open_.max(axis=1, keepdims=True)) ** gamma * (open_ > 0))[:, None]
            c = leading_combination(lack_of_fit * power)
            score = (c @ lack_of_fit) * power**2  # t = S^(2 gamma) E c
            for _ in range(2):
                score = score - (score @ scores.mT) @ scores
            score = ratio(score, np.linalg.norm(score, axis=-1, keepdims=True))
            yield ratio(score, s[:, None])
            scores = np.concatenate([scores, score], axis=1)
            lack_of_fit = ratio(fit.gradient, s[:, None])

    single = n_responses == 1  # only then is the fit a polynomial in A
    return replace(
        SR,
        title=f"Continuum Regression (gamma = {gamma:g})",
        directions=powered,
        spectral=True,
        effective_df=of_polynomial if single else by_finite_differences,
        converges=single,
    )
