"""A model of classes: a regression, the probabilities that it gives, and how well they hold."""

from typing import Any, NamedTuple

import numpy as np

from sigmodels.families.calibration import Logit
from sigmodels.families.model import GeneralizedModel
from sigmodels.inference.covariance import Covariance
from sigmodels.inference.uncertainty import Uncertainty
from sigmodels.linalg.arrays import TINY, Array, Index, Mask, ratio
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.rows import Columns
from sigmodels.model.model import Model
from sigmodels.model.selection import search
from sigmodels.model.sequence import FitSequence
from sigmodels.options import Options

CLASS_FAMILIES = ("indicators", "logistic")  # in the settings of a model of classes

GAIN = 0.005  # the relative fall in log loss that is worth more directions
MOST_PARTS = 10  # of the folds, for each of which the others calibrate


class Classes(NamedTuple):
    """What a model of K classes has beside its regression.

    Attributes
    ----------
    logit : (1 + r, K) array
        As in ``Logit``.
    sizes : (K,) array
        The numbers of rows.
    log_loss : (depth + 1,) array
        The held-out rows' mean for each count, with a charge for the calibration.
    confusion : (K, K) array
        How often a row of each class, held out, was taken for each.
    brier : () array
        Their mean of the squared errors of the probabilities, summed over the classes.
    kept_log_loss : () array
        Their log loss at the count kept, each fold being calibrated by the others.
    unseen : (K,) array
        The numbers of rows that were held out with all the rest of their class.
    """

    logit: Array
    sizes: Array
    log_loss: Array
    confusion: Array
    brier: Array
    kept_log_loss: Array
    unseen: Array


def likeliest(probabilities: Array) -> Index:
    """Return each row's class. Of those that tie but for rounding, it is the first."""
    return np.asarray(probabilities.round(10).argmax(axis=1))


def confusion_and_brier(probabilities: Array, labels: Index) -> tuple[Array, float]:
    """Return how often each class was taken for each, and the mean squared error of (n, K) rows."""
    k = probabilities.shape[1]
    pairs = np.bincount(labels * k + likeliest(probabilities), minlength=k * k)
    errors = probabilities - np.eye(k)[labels]
    return pairs.reshape(k, k) * 1.0, float(np.sum(errors**2, axis=1).mean())


class Discriminant(Model):
    """A fit to the indicators of some rows' (n,) ``labels``, which have these ``weights``."""

    def __init__(self, fits: FitSequence, options: Options, labels: Index, weights: Array) -> None:
        self._labels, self._weights, self._k = labels, weights, int(labels.max()) + 1
        self._calibrated: dict[int, tuple[Logit, float, float]] = {}
        super().__init__(fits, options)

    @lazy
    def settings(self) -> dict[str, Any]:
        """How it was made, in plain values."""
        own = "logistic" if isinstance(self, GeneralizedModel) else "indicators"
        return self._settings() | {"family": own}

    @lazy
    def classes(self) -> Classes:
        """The calibration, and the held-out rows' results."""
        self.fits.data.verify()
        ncomp, (rows, probabilities) = self.fit.ncomp, self.held_out
        chosen = self.selection in ("cv", "onesigma")
        limit = self.options.max_ncomp if chosen else max(ncomp, self.options.max_ncomp or 0)
        losses = self._losses(limit)
        losses = np.pad(losses, (0, max(ncomp + 1 - len(losses), 0)), mode="edge")
        confusion, brier = confusion_and_brier(probabilities, labels := self._labels[rows])
        loss = -np.log(probabilities[np.arange(len(rows)), labels] + TINY).mean()
        sizes, logit = np.bincount(self._labels) * 1.0, self.logit_at(ncomp).matrix
        unseen = np.bincount(labels, self._unseen, self._k)
        return Classes(logit, sizes, losses, confusion, np.array(brier), np.array(loss), unseen)

    @lazy
    def held_out(self) -> tuple[Index, Array]:
        """The rows held out, and their probabilities, each fold calibrated by the others."""
        folds, predictions = self.fits.cv.folds, self._predictions(self.fit.ncomp)[-1]
        rows, found = folds.test_rows, np.empty((len(predictions), self._k))
        parts = np.repeat(np.arange(len(folds)) % MOST_PARTS, folds.lengths)
        for own in (parts == part for part in np.unique(parts)):
            others = ~np.isin(rows, rows[own]) if folds.trains is not None else ~own
            others = others if others.any() else own
            logit = self._logit(predictions[others], rows[others])
            found[own] = np.exp(logit.log_probabilities(predictions[own]))
        return rows, found

    def logit_at(self, ncomp: int) -> Logit:
        """Return the calibration of the fit with any number of directions."""
        return self._calibrated[len(self._curve(ncomp)) - 1][0]

    @lazy
    def observations(self) -> Uncertainty:
        """Nothing, since a class has no interval."""
        coef, noise = self.equation.coef, np.eye(len(self.equation.coef))
        none = Covariance.of_terms(noise, np.zeros((0, *coef.shape)))
        return Uncertainty.of("auto", 0 * coef, none, noise, np.ones(len(coef)), False)

    @lazy
    def means(self) -> Uncertainty:
        """Likewise."""
        return self.observations

    @lazy
    def prediction_error(self) -> Array:
        """NaN; see ``classes``."""
        return np.full(len(self.equation.coef), np.nan)

    @property
    def _searched(self) -> int:
        return max(self._calibrated)

    def _selection(self) -> str:
        found = super()._selection()
        return "cv" if self.options.select == "auto" and found not in ("fixed", "all") else found

    def _count(self) -> int:
        if self.selection not in ("cv", "onesigma"):
            return super()._count()
        losses = self._losses(self.options.max_ncomp)
        slack = GAIN * losses.min()
        if self.selection == "onesigma":
            slack = max(slack, self._calibrated[int(losses.argmin())][2])
        return int(np.argmax(losses <= losses.min() + slack))

    def _losses(self, limit: int | None) -> Array:
        return np.exp(search(lambda depth: np.log(self._curve(depth)), limit, GAIN))

    def _curve(self, depth: int) -> Array:
        """Return the log losses, each charged for the calibration that was fitted to it."""
        if depth not in self._calibrated:
            rows = self.fits.cv.folds.test_rows
            weights, n = self._weights[rows], self.fits.cv.folds.n_held_out
            for ncomp, predictions in enumerate(self._predictions(depth)):
                if ncomp not in self._calibrated:
                    if self._unseen.any():  # the model is to know a class that no fold could learn
                        fitted = self.equation_at(ncomp).predict(self._unseen_rows)
                        predictions = predictions.copy()
                        predictions[self._unseen] = fitted
                    logit = self._logit(predictions, rows)
                    own = -logit.log_probabilities(predictions)[
                        np.arange(len(rows)), self._labels[rows]
                    ]
                    loss = np.average(own, weights=weights) + logit.df / n + 1e-12
                    self._calibrated[ncomp] = logit, loss, own.std() / np.sqrt(n)
        return np.array(
            [self._calibrated[k][1] for k in range(min(depth + 1, len(self._calibrated)))]
        )

    @lazy
    def _unseen(self) -> Mask:
        return self.fits.cv.folds.unseen(self._labels)

    @lazy
    def _unseen_rows(self) -> Columns:
        rows = self.fits.cv.folds.test_rows[self._unseen]
        return Columns([self.fits.given.exog[rows, int(self.fits.data.rows.intercept) :]])

    def _predictions(self, depth: int) -> Array:
        """Return the held-out ones, moved from each fold's shares of the classes to the whole's.

        A class is rarer just when one of its rows is held out. Left in, that would make noise do
        worse than guessing, or better.
        """
        return np.asarray(self.fits.cv.predictions(depth) + self._shifts)

    @lazy
    def _shifts(self) -> Array:
        folds, every = self.fits.cv.folds, np.arange(len(self._labels))
        parts = every, *(folds.train(k, len(every)) for k in range(len(folds)))
        totals = np.array([np.bincount(self._labels[i], self._weights[i], self._k) for i in parts])
        totals = np.where(totals.all(axis=1, keepdims=True), totals, totals[0])
        levels = self._link(totals / totals.sum(axis=1, keepdims=True))
        shifts = np.repeat(levels[0] - levels[1:], folds.lengths, axis=0)
        return np.asarray(shifts * self.fits.data.rows.intercept)

    def _link(self, shares: Array) -> Array:
        """Return what the mean model predicts, given (any, K) shares of the classes."""
        return shares[:, int(self._k == 2) :]

    def _logit(self, predictions: Array, rows: Index) -> Logit:
        """Calibrate on some rows, with the classes in their shares of all the rows."""
        labels, weights = self._labels[rows], self._weights[rows]
        factors = ratio(
            np.bincount(self._labels, self._weights), np.bincount(labels, weights, self._k)
        )
        return Logit.of(predictions, labels, weights * factors[labels], self._k)


class Logistic(Discriminant, GeneralizedModel):
    """Two classes by a binomial model, whose predictions are log odds as they are."""

    def _link(self, shares: Array) -> Array:
        return np.diff(np.log(shares))

    def _logit(self, predictions: Array, rows: Index) -> Logit:
        return Logit(np.diag([0.0, 1.0]))
