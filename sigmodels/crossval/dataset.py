"""A data set ready for fitting: its rows, their compressed problem, and their folds."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from sigmodels.crossval.folds import Folds
from sigmodels.linalg.arrays import Array, Index
from sigmodels.linalg.compress import Compression, compress
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.least_squares import LeastSquares, stays_in_rows
from sigmodels.linalg.rows import Rows
from sigmodels.linalg.threads import with_suited_blas
from sigmodels.options import Options

STRAY = 0.05  # repeated rows, as a share of the residual degrees of freedom


class Groups(NamedTuple):
    """Each row's group, numbered from 0, and whether that was "given", "found" or its "fold".

    Groups that were given with AR(1) errors are "series", whose rows are independent once whitened.
    ``replicates`` says that the rows of each group have one response, and so one error.
    """

    codes: Index
    origin: Literal["given", "found", "fold", "series"]
    replicates: bool = False

    @classmethod
    def of(cls, codes: Index, origin: Literal["given", "found", "fold"], y: Array) -> "Groups":
        """Take the groups of rows with these (n, r) responses."""
        first = np.unique(codes, return_index=True)[1]
        return cls(codes, origin, len(first) < len(codes) and np.array_equal(y[first][codes], y))

    @property
    def number(self) -> int:
        """How many there are."""
        return int(self.codes.max()) + 1

    def are_stray(self, ols: LeastSquares) -> bool:
        """Say whether they are only a few repeated rows, which change little."""
        repeats = len(self.codes) - self.number
        return self.origin == "found" and ols.has_residuals and repeats <= STRAY * ols.df_resid


@dataclass(frozen=True, kw_only=True)
class Dataset(ABC):
    """The rows of a fit, in memory or in chunks, and all that follows whatever the method.

    Attributes
    ----------
    options : Options
    power : float
        Each predictor is divided by its standard deviation to this power, again in each fold.
    groups : Groups or None
        Rows that belong together.
    has_sampling_weights : bool
        Whether the weights say how much each row matters, and not how precise it is.
    """

    options: Options
    power: float
    groups: Groups | None = None
    has_sampling_weights: bool = False

    @property
    @abstractmethod
    def rows(self) -> Rows:
        """The whitened rows, or a few that stand for them."""

    @property
    @abstractmethod
    def unwhitened(self) -> Rows:
        """The rows as they came."""

    @property
    @abstractmethod
    def folds(self) -> Folds:
        """The folds of ``by_fold``."""

    @property
    @abstractmethod
    def log_det(self) -> float:
        """log |P|."""  # noqa: D403

    @property
    def sample(self) -> Rows:
        """The observations as they came; or if those are not kept, some of them."""
        return self.unwhitened

    @property
    def constant(self) -> Array:
        """The whitened constant, as a column of ``rows``."""
        return self.rows.all()[:, :1]

    @property
    def mean_weight(self) -> float:
        """The mean precision of a row."""
        return float((self.constant**2).sum()) / self.rows.nobs

    @property
    def in_memory(self) -> bool:
        """Whether ``rows`` are the observations themselves."""
        return True

    @property
    def has_folds(self) -> bool:
        """Whether rows can be held out."""
        return True

    @property
    def discrete(self) -> bool:
        """Whether each of ``rows`` is one class or count."""
        return False

    @property
    def learns(self) -> bool:
        """Whether anything learns from the rows or y, so that each fold must be ``refitted``."""
        return False

    @property
    def untuned(self) -> tuple["Dataset", Index] | None:
        """If the columns were tuned to y: the data before that, and where its predictors are."""
        return None

    def relearned(self, train: Index) -> Rows:
        """Return all the rows, as encoded by what some of them teach."""
        return self.unwhitened

    def refitted(self, train: Index) -> Rows:
        """Return those, whitened."""
        return self.rows

    @property
    def exog(self) -> Array:
        """(n, f + p) columns [Z | X] as they came, with any intercept."""
        raise NotImplementedError

    @property
    def observed(self) -> Array:
        """(n, r) responses as they came."""
        raise NotImplementedError

    def with_response(self, y: Array, weights: Array) -> "Dataset":
        """Return the rows, scaled as they are, with another (n,) response and its precisions."""
        raise NotImplementedError

    def by_fold(self) -> "Dataset":
        """Return the data with rows that can be held out."""
        return self

    def scaled(self, power: float, ols: LeastSquares | None) -> Self:
        """Return the data at another scaling, whose ``ols`` may be at hand, without a new pass."""
        data = copy(self)
        vars(data).update(power=power, ols=ols or self.ols.scaled(self.ols.x_sd**power))
        vars(data).pop("units", None)
        return data

    def with_options(self, options: Options) -> Self:
        """Return the data with options that change its tests alone, and with its work kept."""
        data = copy(self)
        vars(data).update(options=options)
        return data

    def verify(self) -> None:  # noqa: B027
        """Refuse to go on if the rows are no longer those that were fitted."""

    @property
    def one_pass_serves_folds(self) -> bool:
        """Whether the pass that compresses the rows should keep each fold's part."""
        return self.options.validates and not self.learns

    @lazy
    def ols(self) -> LeastSquares:
        """Least squares on all the rows."""
        rows = self.rows

        def solved() -> LeastSquares:
            root = (
                self.compressed.root
                if rows.length > rows.width and not stays_in_rows(rows)
                else None
            )
            return LeastSquares.of(rows, self.power, root)

        return with_suited_blas(solved, rows.length, rows.width)

    @lazy
    def has_large_folds(self) -> bool:
        """Whether it pays to keep the cross-products of each fold."""
        n, q, count = self.rows.length, self.rows.width, len(self.folds)
        return self.folds.trains is None and n > 3 * q and (count <= 20 or n > q * count / 2)

    @lazy
    def compressed(self) -> Compression:
        """The rows as a triangle."""
        if self.one_pass_serves_folds and self.has_large_folds:
            return self.compressed_by_fold
        rows = self.rows
        return compress(rows.read, rows.width, [slice(0, rows.length)], rows.x.start)

    @lazy
    def compressed_by_fold(self) -> Compression:
        """The same, with each fold's cross-products."""
        return compress(self.rows.read, self.rows.width, self.folds.tests, self.rows.x.start)
