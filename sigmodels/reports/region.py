"""A joint confidence region."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from sigmodels.inference.uncertainty import Wald
from sigmodels.linalg.arrays import Array
from sigmodels.model.cov_types import OF_SHRUNK

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from statsmodels.iolib.summary import Summary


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
        self,
        wald: Wald,
        estimate: pd.Series,
        alpha: float,
        pvalue: Callable[[Array], float] | None,
        cov_type: str,
        assumed: str,
    ) -> None:
        self._wald, self._estimate, self._pvalue = wald, estimate.to_numpy(), pvalue
        self._cov_type, self._assumed = cov_type, assumed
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

    def summary(self, digits: int = 4) -> "Summary":
        """Tabulate its centre, and the directions and half-lengths of its axes.

        Examples
        --------
        >>> import sigmodels as sg
        >>> meat = sg.datasets.tecator().drop_duplicates()
        >>> res = sg.sr("fat ~ x010 + x040 + x070 + x100", meat)
        >>> res.conf_region(terms=["x010", "x040"]).summary().tables[0].title
        '95% confidence region for 2 coefficients'
        """
        from sigmodels.reports.summary import summarise_region

        about = "It is centred on the unbiased estimates, and assumes"
        if self._cov_type in OF_SHRUNK:
            errors = f'Its "{self._cov_type}" errors {OF_SHRUNK[self._cov_type].note}'
            about = f"{errors}. It is centred on the shrunk estimates, and assumes"
        rao = " It approximates the points that Rao's score test does not reject."
        note = f"{about} {self._assumed}." + rao * (self._pvalue is not None)
        return summarise_region(self.center, self.axes, self.alpha, note, digits)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return str(self.summary().as_html())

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
