"""Data whose ``spectrum()`` terms have learned their views and weights from the responses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.data.memory import InMemory
from sigmodels.formula.design import Design, refuse_repeats
from sigmodels.formula.tuning import SpectrumTerm, spectrum_terms, with_views
from sigmodels.formula.views import ALWAYS, View, candidates, slope
from sigmodels.inference.groups import units_of, within_groups
from sigmodels.linalg.arrays import (
    Array,
    Index,
    column_squares,
    orthonormal_basis,
    ratio,
    refuse_if_huge,
)
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares
from sigmodels.linalg.rows import Columns, Rows
from sigmodels.linalg.threads import in_parallel, with_suited_blas
from sigmodels.options import Options
from sigmodels.steps.band_weights import (
    Support,
    band_weights,
    noisy_channel_weights,
    row_weights,
    support,
)

CHOSEN_KINDS = 4  # of view, beside those that are always kept
WORTH_QUIETENING = 10.0  # the least factor by which some channel must be too noisy
MARGIN = 1.5  # by which that must raise the log likelihood
UNORDERED = 0.8  # neighbours' squared difference, over that of any two columns
MOST_ROWS = 1000  # to learn from; the fit itself uses them all


class Recipe(NamedTuple):
    """Each ``spectrum()`` term's views, and the weight of every predictor that they make."""

    views: list[list[View]]
    weights: Array


@dataclass(frozen=True, kw_only=True)
class Tuned(InMemory):
    """The views side by side, with the weights as their scaling.

    Attributes
    ----------
    given : InMemory
        The same rows with each spectrum as it came.
    recipe : Recipe
    rho : float or None
        The correlation of the errors in a group.
    """

    given: InMemory
    recipe: Recipe
    rho: float | None
    _by_fold: dict[bytes, Recipe] = field(default_factory=dict)

    @lazy
    def ols(self) -> LeastSquares:
        """Least squares on all the rows."""
        return LeastSquares.of(self.rows).scaled(1 / self.recipe.weights)

    @property
    def learns(self) -> bool:
        """True."""
        return True

    @lazy
    def untuned(self) -> tuple[Dataset, Index]:
        """The data as it came, and where its predictors are among these."""
        return self.given, _as_given(self.design)

    @lazy
    def blunders(self) -> list[dict[str, Any]]:
        """Those of the data as it came."""
        return self.given.blunders

    def relearned(self, train: Index) -> Rows:
        """Return all the rows, with the views and weights that some of them teach."""
        given = self.given
        parts = _parts(given, given.columns if given.reencode is None else given.reencode(train))
        if (key := train.tobytes()) not in self._by_fold:
            self._by_fold[key] = _learned(given, parts, train, self.rho)
        (z, x, y), (views, weights) = parts, self._by_fold[key]
        x = _expanded(x, spectrum_terms(given.design), views) * weights
        return self.rows_of(Columns([z, x, y]))

    def updated(self, options: Options, new_folds: bool) -> InMemory:
        """Return the data for other options, having learned again only if the groups change."""
        given = self.given.updated(options, new_folds)
        mine, theirs = (each.groups and each.groups.codes.tobytes() for each in (self, given))
        if mine != theirs or options.scale is not self.options.scale:
            return tuned(given)
        return replace(
            self, options=options, groups=given.groups, make_folds=given.make_folds, given=given
        )

    def subset(self, subset: Any, options: Options, caller: Mapping[str, Any]) -> InMemory:
        """Return the data made, and tuned, anew from some of its rows."""
        return tuned(self.given.subset(subset, options, caller))

    def verify(self) -> None:
        """Do nothing, since the views are a copy."""


def tuned(data: InMemory) -> InMemory:
    """Return the data with any ``spectrum()`` terms learned from all its rows."""
    if not (terms := spectrum_terms(data.design)):
        return data
    if data.options.family != "gaussian":
        raise ValueError(
            "spectrum() learns from a linear model, so it takes no family; for classes, make the "
            "response a factor"
        )
    if data.power:
        raise ValueError("spectrum() learns its own scaling; leave out scale=")
    n, width = len(data.used), (len(ALWAYS) + CHOSEN_KINDS) * data.columns.width
    refuse_if_huge("the views of spectrum()", (n, width), "use fewer channels, or fewer rows")
    units, (z, x, y) = units_of(data), _parts(data, data.columns)
    for term in terms:
        _refuse_unordered(x[:: n // 100 + 1, term.columns], term.block)
    rho = None if units is None else units.rho
    recipe = with_suited_blas(partial(_learned, data, (z, x, y), np.arange(n), rho), n, x.shape[1])
    design = with_views(data.design, recipe.views)
    refuse_repeats(design.labels)
    if design.imputer is not None:
        f, made = z.shape[1], len(design.x_labels) - x.shape[1]
        references = design.imputed[f + x.shape[1] :] + made
        design = replace(design, imputed=np.r_[np.arange(f), f + _as_given(design), references])
    parts = {each.name: getattr(data, each.name) for each in fields(data)}
    parts.update(design=design, columns=Columns([z, _expanded(x, terms, recipe.views), y]))
    return Tuned(**parts, given=data, recipe=recipe, rho=rho)


def _refuse_unordered(x: Array, name: str) -> None:
    """Refuse columns that are no more like their neighbours than like any others."""
    unit = ratio(x - x.mean(axis=0), x.std(axis=0))
    # Between two columns at random, the mean squared difference is twice a row's variance.
    if all(
        np.mean(np.diff(a) ** 2) > UNORDERED * 2 * a.var(axis=1, ddof=1).mean() > 0
        for a in (x, unit)
    ):
        raise ValueError(
            f"spectrum() smooths across neighbouring columns, but those of {name} are no more "
            "alike than any others; put them in the order of their axis, or leave spectrum() out"
        )


def _as_given(design: Design) -> Index:
    """Return where the predictors are that have not been made by a view."""
    at = np.arange(len(design.x_labels))
    for term in reversed(spectrum_terms(design)):
        width = (term.columns.stop - term.columns.start) // len(term.views)
        at = np.delete(at, slice(term.columns.start + width, term.columns.stop))
    return at


def _parts(data: InMemory, columns: Columns) -> tuple[Array, Array, Array]:
    """Return Z without its intercept, X and Y."""
    design = data.design
    f = len(design.z_labels) - design.intercept
    z, x, y = np.split(columns.read(slice(0, len(columns))), [f, -len(design.y_labels)], axis=1)
    return z, np.ascontiguousarray(x), y


def _expanded(x: Array, terms: list[SpectrumTerm], chosen: list[list[View]]) -> Array:
    pieces, start = [], 0
    for term, views in zip(terms, chosen):
        block = x[:, term.columns]
        pieces += [x[:, start : term.columns.start], *(v.of(block, term.breaks) for v in views)]
        start = term.columns.stop
    return np.hstack([*pieces, x[:, start:]])


def _learned(
    data: InMemory, parts: tuple[Array, Array, Array], train: Index, rho: float | None
) -> Recipe:
    """Keep the kinds of view that are most likely on their own, and then weigh all their bands."""
    (z, x, y), terms = parts, spectrum_terms(data.design)
    independent, df = _as_evidence(data, z, train, rho)
    y, given = independent(y), independent(x)
    y = ratio(y, np.sqrt(column_squares(y)))[:, y.any(axis=0) | (not y.any())]
    # Each other predictor may be in units of its own, and so may each spectrum.
    sd, others = np.sqrt(column_squares(given)), np.ones(x.shape[1], bool)
    for term in terms:
        sd[term.columns], others[term.columns] = np.linalg.norm(sd[term.columns]), False
    weights = 1 / np.where(sd > 0, sd, 1.0)
    quiet = np.ones(len(sd))
    for term in terms:
        own = given[:, term.columns]
        if (factors := _quiet_if_likelier(own, term.breaks, y, df)) is not None:
            quiet[term.columns] = factors
            weights[term.columns] = factors / np.linalg.norm(own * factors)
    y = y * (trust := row_weights(given * weights, y, df))
    weights *= support((given * weights * trust)[:, others], y, df).weight

    def evidence(a: Array) -> Array:
        return independent(a) * trust

    def supports(term: SpectrumTerm, views: list[View]) -> dict[View, Support]:
        def of(view: View) -> Support:
            columns = view.of(x[:, term.columns], term.breaks) * quiet[term.columns]
            return support(evidence(columns), y, df)

        side = min(len(y), term.columns.stop - term.columns.start)
        flops = len(views) * side * (len(y) * x.shape[1] + side**2)
        return dict(zip(views, in_parallel(of, views, flops, "Trying views")))

    chosen, curves, start, known = list[list[View]](), list[slice](), list[Array](), 0
    for term in terms:
        width = term.columns.stop - term.columns.start
        kinds = candidates(width)
        found = supports(term, [*ALWAYS, *(kind[0] for kind in kinds)])
        kinds = sorted(kinds, key=lambda kind: -found[kind[0]].evidence)[:CHOSEN_KINDS]
        found |= supports(term, [view for kind in kinds for view in kind[1:]])
        chosen.append([*ALWAYS, *(max(kind, key=found.__getitem__) for kind in kinds)])
        start.append(weights[known : term.columns.start])
        for view in chosen[-1]:
            curves.append(slice(at := sum(map(len, start)), at + width))
            start.append(quiet[term.columns] * found[view].weight)
        known = term.columns.stop
    views = evidence(_expanded(x, terms, chosen))
    return Recipe(chosen, band_weights(views, y, df, np.hstack([*start, weights[known:]]), curves))


def _quiet_if_likelier(block: Array, breaks: Sequence[int], y: Array, df: int) -> Array | None:
    """Return factors that quieten noisy channels; or None, since they may be narrow peaks."""
    if (factors := noisy_channel_weights(block)).min() > 1 / WORTH_QUIETENING:
        return None
    views = block, slope(len(factors)).of(block, breaks)
    quiet, plain = (max(support(v * f, y, df).evidence for v in views) for f in (factors, 1.0))
    return factors if quiet > plain + MARGIN else None


def _as_evidence(
    data: InMemory, z: Array, train: Index, rho: float | None
) -> tuple[Callable[[Array], Array], int]:
    """Return what takes columns to independent training rows free of Z; and their dimension."""
    design, step = data.design, -(-len(train) // MOST_ROWS)
    train = train[::step]
    labels = train if data.groups is None else data.groups.codes[train]
    codes = np.unique(labels, return_inverse=True)[1]
    constant = data.constant[train]

    def independent(a: Array) -> Array:
        white = data.whiten(a)[train]
        return white if rho is None else within_groups(white, constant, codes, rho)

    def shifted(a: Array) -> Array:
        return a - a[train[0]] if design.intercept else a  # so that a constant column is exactly 0

    fixed = independent(np.hstack([np.ones((len(z), int(design.intercept))), shifted(z)]))
    u = orthonormal_basis(fixed)

    def evidence(a: Array) -> Array:
        return (a := independent(shifted(a))) - u @ (u.T @ a)

    return evidence, len(u) - u.shape[1]
