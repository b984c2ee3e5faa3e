"""A joint confidence region."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigmodels.inference.wald import Wald
from sigmodels.linalg.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Region:
    """The ellipsoid of all ``center + axes @ u`` with ``|u| <= 1``.

    With fewer axes than terms it is flat: under ``"small_bias"``, it lies inside the span of the
    directions. A generalised model's region is all that Rao's score test does not reject.
    ``contains`` makes that test, and the ellipsoid, which is all that a saved model keeps, is an
    approximation to it.

    Attributes
    ----------
    center : Series
    alpha : float
    """

    def __init__(
        self, wald: Wald, estimate: pd.Series, alpha: float, pvalue: Callable[[Array], float] | None
    ) -> None:
        self._wald, self._estimate, self._pvalue = wald, estimate.to_numpy(), pvalue
        self._threshold = wald.null.isf(alpha)
        self.center, self.alpha = pd.Series(wald.effect, estimate.index, copy=True), alpha

    @property
    def axes(self) -> pd.DataFrame:
        """The semi-axes, as columns, the longest first."""
        u, s, _ = np.linalg.svd(self._wald.root, full_matrices=False)
        return pd.DataFrame(
            u * s * np.sqrt(self._threshold), self.center.index, range(1, len(s) + 1)
        )

    def contains(self, r: Any) -> bool:
        """Say whether the region holds a point.

        Parameters
        ----------
        r : Series, DataFrame, dict or array
            Labelled as ``params`` is, or an array over the region's terms (by responses).

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.conf_region().contains(res.params)
        True
        """
        if self._pvalue is not None:
            return self._pvalue(self._point(r)) >= self.alpha
        return self._wald.statistic(self._point(r)) <= self._threshold

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the region's shadow on its first two terms, and mark the restricted estimate.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.conf_region(terms=["x010", "x040"]).plot().figure.savefig("region.png")
        """
        from sigmodels.reports.plots.ellipse import draw_ellipse

        if len(self.center) < 2:
            raise ValueError("an ellipse needs two terms; pass terms= to conf_region")
        shadow = self._wald.root[:2] * np.sqrt(self._threshold)
        return draw_ellipse(self.center.iloc[:2], shadow, self._estimate[:2], self.alpha, ax)

    def __repr__(self) -> str:
        return f"<{1 - self.alpha:.4g} confidence region for {len(self.center)} coefficients>"

    def _point(self, r: Any) -> Array:
        terms = self.center.index
        if isinstance(r, pd.DataFrame):
            r = r.unstack() if terms.nlevels > 1 else r.squeeze(axis=1)
        if isinstance(r, pd.Series | dict):
            r = pd.Series(r).reindex(terms)
        point = np.asarray(r, dtype=float).ravel(order="F")
        if point.shape != terms.shape or np.isnan(point).any():
            raise ValueError(
                f"r needs a value for each of the region's {len(terms)} terms, {terms[0]!r} first"
            )
        return point
