"""The weights that ``robust=True`` gives the rows, as a whole and in each fold."""

from dataclasses import dataclass

import numpy as np

from sigmodels.crossval.dataset import Dataset
from sigmodels.linalg.arrays import Array, Index, Mask, ratio
from sigmodels.linalg.lazy import lazy
from sigmodels.linalg.threads import with_suited_blas
from sigmodels.steps.gross_errors import robust_weights

LEAST_SAMPLES = 10


@dataclass(frozen=True)
class Screening:
    """The rows before any was rejected.

    Attributes
    ----------
    used : (n,) array
        Their positions in the data.
    parts : tuple of arrays
        Z, X, Y and the errors' relative sds, with a row for each sample.
    samples : (n,) array
        The sample that each row is a scan of. Scans share any error in their response, and would
        vouch for each other.
    """

    used: Index
    parts: tuple[Array, Array, Array, Array]
    samples: Index

    @classmethod
    def of(cls, data: Dataset, used: Index, precisions: Array) -> "Screening":
        """Read the rows of a data set."""
        rows, samples = data.unwhitened, np.arange(len(used))
        block = np.column_stack([rows.all(), precisions**-0.5])
        if data.groups is not None:
            codes = data.groups.codes
            first = np.unique(codes, return_index=True)[1]
            if np.array_equal(block[first][codes, rows.y], block[:, rows.y]):
                totals = np.zeros((len(first), block.shape[1]))
                np.add.at(totals, codes, block)
                block, samples = totals / np.bincount(codes)[:, None], codes
        if len(block) < LEAST_SAMPLES + rows.n_fixed:
            raise ValueError(
                f"robust=True needs {LEAST_SAMPLES + rows.n_fixed} samples to tell a gross error "
                f"from an ordinary one, and there are {len(block)}"
            )
        parts = block[:, : rows.n_fixed], block[:, rows.x], block[:, rows.y], block[:, -1]
        return cls(used, parts, samples)

    @lazy
    def weights(self) -> Array:
        """(n,) weights from 0 to 1."""
        return self._learned(np.ones(len(self.parts[0]), bool))

    def in_fold(self, kept: Index, train: Index) -> Array:
        """Return by what a fold's own weights multiply the sd of each of the rows ``kept``.

        It learns from its own rows and those rejected, and never takes the latter back.
        """
        order = np.argsort(self.used)
        at = order[np.searchsorted(self.used, kept, sorter=order)]
        own = np.isin(np.arange(len(self.parts[0])), self.samples[at[train]])
        own[self.samples[self.weights == 0]] = True
        factors = np.ones(len(at))
        factors[train] = ratio(self._learned(own), self.weights)[at[train]]
        with np.errstate(divide="ignore"):
            return factors**-0.5

    def _learned(self, samples: Mask) -> Array:
        parts, weights = [part[samples] for part in self.parts], np.zeros(len(samples))
        weights[samples] = with_suited_blas(lambda: robust_weights(*parts), *parts[1].shape)
        return np.asarray(weights[self.samples])
