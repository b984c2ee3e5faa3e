"""Continuum power regression: PLS on U S^gamma V' in place of X = U S V'."""

from collections.abc import Iterator

import numpy as np

from sigmodels.core.arrays import Array, ratio, squares
from sigmodels.core.method import Dependence, Method
from sigmodels.core.path import Path
from sigmodels.methods.pls import leading_combination


def continuum(gamma: float, n_responses: int) -> Method:
    """Return the method that is least squares at gamma = 0, PLS at 1, and PCR in the limit."""

    def powered(path: Path) -> Iterator[Array]:
        s, lack = path.system.eigenbasis.s, path.system.eigenbasis.z
        scores = lack[:, :0]
        while True:
            # A component that the scores already span holds only rounding, which a high power
            # would raise above all the rest. So leave it out, and measure from the next one.
            open_ = s * (squares(scores.mT) < 1 - 1e-15)
            power = (ratio(open_, open_.max(axis=1, keepdims=True)) ** gamma * (open_ > 0))[:, None]
            c = leading_combination(lack * power)
            score = (c @ lack) * power**2  # t = S^(2 gamma) E c
            for _ in range(2):
                score = score - (score @ scores.mT) @ scores
            score = ratio(score, np.linalg.norm(score, axis=-1, keepdims=True))
            yield ratio(score, s[:, None])
            scores = np.concatenate([scores, score], axis=1)
            lack = ratio(path.gradient, s[:, None])

    dependence: Dependence = "polynomial" if n_responses == 1 else "smooth"
    title = f"Continuum Regression (gamma = {gamma:g})"
    return Method(title, powered, dependence=dependence, spectral=True)
