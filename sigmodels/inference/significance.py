"""The test of each direction: whether there is anything left for it to find."""

from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use

from sigmodels.core.arrays import Array, ratio, squares, times
from sigmodels.core.problem import Problem
from sigmodels.inference import envelopes
from sigmodels.inference.distributions import quadratic_ratio_sf
from sigmodels.inference.noise import LEAST_RESIDUAL, Noise, NoiseModel
from sigmodels.inference.restriction import Restriction


class Verdict(NamedTuple):
    """A test statistic, its degrees of freedom and its p-value."""

    tau: float
    df: float
    pvalue: float


class DirectionTests:
    """The tests of a method's directions, each made once.

    Parameters
    ----------
    start : Restriction
        Any of the method's fits.
    model : NoiseModel
        What is assumed of the errors.
    """

    def __init__(self, start: Restriction, model: NoiseModel) -> None:
        self._start, self._model, self._test = start, model, start.method.test
        problem = start.problem
        self._noise = model.of_full_model(problem) if model.has_error_df(problem) else None
        self._made: dict[int, Verdict] = {}

    def __call__(self, number: int) -> Verdict:
        """Test direction ``number``, counting from 1."""
        if number not in self._made:
            self._made[number] = self._make(self._start.at(number - 1))
        return self._made[number]

    @property
    def description(self) -> str:
        """The test in words."""
        if self._test == "likelihood_ratio":
            return "likelihood-ratio test of one dimension fewer against least squares"
        noise = self._noise
        if noise is None and self._test in ("lack_of_fit", "largest_root"):
            return "score test of the lack of fit, as least squares leaves too few residuals"
        name = "F test"
        if noise is not None and np.isinf(noise.df):
            name = "chi-square test"
        elif noise is not None and noise.kind != "pooled":
            name = {"whitened": "Hotelling-Lawley test", "scaled": "df-corrected F test"}[
                noise.kind
            ]
        return {
            "lack_of_fit": f"{name} of the lack of fit left by the directions before",
            "largest_root": "Roy's largest-root test of the lack of fit left by the factors before",
            "own": f"{name} of what the direction adds",
            "best_remaining": f"{name} of what the direction adds, Sidak-adjusted for the search",
        }[self._test]

    def _make(self, before: Restriction) -> Verdict:
        if self._test == "likelihood_ratio":
            return Verdict(*envelopes.likelihood_ratio(before))
        if self._test in ("own", "best_remaining"):
            return gain_test(before, self._noise, self._model)
        if self._noise is None:
            return score_test(before)
        test = largest_root_test if self._test == "largest_root" else lack_of_fit_test
        return test(before, self._noise)


def lack_of_fit_test(before: Restriction, noise: Noise) -> Verdict:
    """Test the greatest tau of any further direction (the paper's section 3.3).

    It is exact for the first direction. Later ones are conservative, because the directions
    before have already taken some of the noise.
    """
    tau = float(squares((before.lack @ noise.mixing.forward).ravel()))
    spent = before.count * (1 if before.method.layout == "stacked" else noise.rank)
    n_free = len(before.lack) * noise.rank - spent
    return Verdict(tau, n_free, noise.trace_null(n_free).sf(tau))


def largest_root_test(before: Restriction, noise: Noise) -> Verdict:
    """Test the greatest tau of any further rank-one direction (the paper's section 4.1)."""
    tau = float(np.linalg.norm(before.lack @ noise.mixing.forward, 2) ** 2)
    q = len(before.lack) - before.count
    return Verdict(tau, q, noise.root_sf(tau, q))


def gain_test(before: Restriction, noise: Noise | None, model: NoiseModel) -> Verdict:
    """Test the next direction's own tau (the paper's section 3.1), allowing for any search."""
    problem, after = before.problem, before.at(before.count + 1)
    if noise is None:
        df = problem.df_total - after.count
        if df < 1:
            return Verdict(np.nan, np.nan, np.nan)
        noise = model.estimate(problem, after.resid, df)
    tau = float(np.sum(((before.resid - after.resid) @ noise.mixing.forward) ** 2))
    pvalue = noise.trace_null(noise.rank).sf(tau)
    if before.method.test == "best_remaining":
        pool = problem.full.rank if before.method.spectral else np.count_nonzero(problem.x_squares)
        pvalue = float(-np.expm1(scipy.special.xlog1py(pool - before.count, -pvalue)))
    return Verdict(tau, noise.rank, pvalue)


def score_test(before: Restriction) -> Verdict:
    """Test |X'e|^2 / |e|^2 against e being spherical off the scores so far.

    This needs no estimate of the error variance, and so serves where predictors outnumber rows.
    The statistic is given as a multiple of its mean under the null.
    """
    problem, k = before.problem, before.count
    s, z = problem.spectrum.s, problem.spectrum.z
    scores = _common_scores(before)
    lack = z - s[:, None] * (problem.spectrum.axes @ before.coef.T)
    rest = np.diag(s) - scores @ (scores.T * s)
    values = np.maximum(np.linalg.eigvalsh(rest @ rest.T)[k:], 0.0) if k else s**2
    verdict = _sphericity(problem, lack - scores @ (scores.T @ lack), values)
    if not k or not verdict.pvalue < 1:
        return verdict
    return verdict._replace(pvalue=max(verdict.pvalue, _off_the_best_axes(problem, k).pvalue))


def _off_the_best_axes(problem: Problem, k: int) -> Verdict:
    """Make the score test with the k principal axes that explain most set aside.

    k directions can suffice only if the signal lies along k axes. Noise in the directions can
    leave some of such a signal behind, and this test does not mistake that for one more.
    """
    s, z = problem.spectrum.s, problem.spectrum.z.copy()
    others = np.ones(len(s), bool)
    for _ in range(k):
        shares = ratio(z**2, squares(z.T) + squares(problem.full.resid.T))
        excess = np.sum((s[:, None] ** 2 - s**2 @ shares) * shares, axis=1)
        best = np.argmax(np.where(others, excess, -np.inf))
        others[best], z[best] = False, 0.0
    return _sphericity(problem, z, s[others] ** 2)


def _sphericity(problem: Problem, lack: Array, values: Array) -> Verdict:
    """Test a (m, r) lack of fit that lies in a subspace where X X' has these eigenvalues."""
    dimension = len(values) + problem.full.df
    e = np.vstack([lack, problem.full.resid])
    lengths = np.sqrt(squares(e.T))
    left = lengths > LEAST_RESIDUAL * np.sqrt(problem.y_squares)
    if not left.any() or dimension < 2 or not values.any():
        return Verdict(0.0, dimension, 1.0)
    e = e[:, left] / lengths[left]
    statistic = float(np.mean(problem.spectrum.s**2 @ e[: len(lack)] ** 2))
    counts = np.ones(len(values))
    if problem.full.df:
        values, counts = np.append(values, 0.0), np.append(counts, problem.full.df)
    # Given their correlations, several responses act as so many independent copies of one.
    overlap = (dimension * np.mean((e.T @ e) ** 2) - 1) / (dimension - 1)
    copies = ((dimension + 2) / max(overlap, 1e-9) - 2) / dimension
    pvalue = quadratic_ratio_sf(statistic, values, copies * counts)
    return Verdict(statistic * dimension / float(values @ counts), dimension, pvalue)


def _common_scores(fit: Restriction) -> Array:
    """Return (m, k) orthonormal scores in the eigenbasis, as near as can be to each response's."""
    spectrum = fit.problem.spectrum
    scores = (times(fit.rotations, spectrum.axes.T) * spectrum.s).reshape(-1, len(spectrum.s))
    return np.asarray(np.linalg.svd(scores.T, full_matrices=False)[0][:, : fit.count])
