"""Z may hold any columns beside the intercept, in the fit, its folds and its covariance."""

from dataclasses import dataclass

import numpy as np
import pytest
import statsmodels.api as sm

import sigmodels as sg
from sigmodels.crossval.dataset import Dataset
from sigmodels.crossval.folds import Folds
from sigmodels.inference.model import Model
from sigmodels.inference.noise import NoiseModel
from sigmodels.inference.sequence import FitSequence
from sigmodels.linalg.columns import Columns
from sigmodels.linalg.rows import Rows
from sigmodels.methods.pcr import PCR
from sigmodels.methods.significance import SR
from sigmodels.options import Options
from tests.support import arrays, close, collinear


@dataclass(frozen=True, kw_only=True)
class Given(Dataset):
    rows: Rows = None
    unwhitened: Rows = None
    folds: Folds = None
    log_det: float = 0.0


def setting(n, p, k, method=SR):
    x, y = arrays(collinear(n, p))
    # The last is 1 in a single row, so one fold lacks it.
    z = np.column_stack([np.ones(n), np.sin(np.arange(n)) + x[:, 0], np.arange(n) == 3])
    rows = Rows.of(Columns([z[:, 1:], x, y]), 1, 3)
    data = Given(
        options=Options(ncomp=2),
        power=0.0,
        rows=rows,
        unwhitened=rows,
        folds=Folds.of_runs(n, k, False, None),
    )
    return (
        Model(FitSequence(data, method, NoiseModel(np.eye(1), None)), data.options),
        z,
        x,
        y[:, 0],
    )


def by_residuals(fit, z, x, y):
    off = np.eye(len(z)) - z @ np.linalg.pinv(z)
    slopes = fit("y ~ 0 + x", {"x": off @ x, "y": off @ y}, ncomp=2).params.to_numpy()
    return np.append(np.linalg.pinv(z) @ (y - x @ slopes), slopes)


@pytest.mark.parametrize(
    ("n", "p", "k"), [(20, 30, 4), (20, 8, 4), (90, 5, 4), (44, 5, 44), (50, 5, 25)]
)
@pytest.mark.parametrize(("method", "fit"), [(SR, sg.sr), (PCR["variance"], sg.pcr)])
def test_the_fit_and_its_folds_are_those_of_the_residuals_on_z(n, p, k, method, fit):
    model, z, x, y = setting(n, p, k, method)
    close(model.equation.params(), by_residuals(fit, z, x, y))
    errors = []
    for test in np.array_split(np.arange(n), k):
        params = by_residuals(fit, *(np.delete(each, test, axis=0) for each in (z, x, y)))
        errors.extend(y[test] - np.hstack([z, x])[test] @ params)
    close(model.fits.cv.residuals(2)[1], errors, 1e-6)
    close(model.validation.mse[2], np.mean(np.square(errors)), 1e-6)


def test_the_classical_covariance_is_that_of_least_squares_on_z_and_x():
    model, z, x, y = setting(40, 4, 4)
    theirs, equation, about = sm.OLS(y, np.hstack([z, x])).fit(), model.equation, model.coefficients
    close(equation.params(about), theirs.params)
    close(equation.standard_errors(about), theirs.bse)
    close(equation.covariance_matrix(about, [0]), theirs.cov_params())
    root = equation.contrast_root(about, np.eye(7)[:, None])
    close(root @ root.T, theirs.cov_params())
    close(about.df, theirs.df_resid)
