"""Every fit function, at each number of rows from too few for anything to enough for all."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import sigmodels as sg
from tests.studies.calibration import column
from tests.support import METHODS, close, collinear, left_of

FITS = {**METHODS, "ridge": sg.ridge, "robust errors": partial(sg.sr, cov_type="HC3")}
every_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS.keys())


@every_fit
@pytest.mark.parametrize(("p", "r"), [(10, 2), (4, 1), (3, 5)])
def test_every_number_of_rows_has_a_summary_and_intervals(fit, p, r):
    new = collinear(4, p, r, seed=99)
    for n in range(3, p + r + 6):
        data = collinear(n, p, r, seed=n)
        res = fit(f"{left_of(data)} ~ .", data)
        assert "nan" not in str(res.summary()).split() and len(res.conf_int()) == p + 1
        frame = res.get_prediction(new).summary_frame()
        halves = column(frame, "obs_ci_upper") - column(frame, "mean")
        relative = halves / data.iloc[:, :r].std().to_numpy()
        assert relative.min() > 1e-3 and relative.max() < 1e3


@pytest.mark.parametrize("n", range(10, 17))
@pytest.mark.parametrize("r", [1, 3])
def test_each_row_is_found_again_from_the_decomposition(n, r):
    data = collinear(n, 10, r)
    fits = sg.sr(f"{left_of(data)} ~ .", data, scale=False)._model.fits
    _, u, _ = fits.ols.scores(fits.data.rows, exact=False)
    x = data.filter(like="x") - data.filter(like="x").mean()
    close(u * fits.ols.spectrum.s**2 @ u.T, x @ x.T)


def assert_order_is_nothing(fit, formula, data):
    orders = data, data.sample(frac=1, random_state=0), data.sort_values("y1")
    first, *others = (
        pd.concat([res.get_prediction(data).summary_frame(), res.diagnostics(data)], axis=1)
        for res in (fit(formula, each) for each in orders)
    )
    for other in others:
        pd.testing.assert_frame_equal(other, first, rtol=1e-5, atol=1e-5)


@every_fit
@pytest.mark.parametrize(("n", "p", "r"), [(99, 12, 1), (24, 30, 2)])
def test_under_100_rows_their_order_changes_nothing(fit, n, p, r):
    data = collinear(n, p, r, noise=3)
    assert_order_is_nothing(fit, f"{left_of(data)} ~ .", data)


@pytest.mark.parametrize(
    ("right", "options"),
    [
        ("spectrum(x1 + ... + x40)", {}),
        ("msc(x1 + ... + x40)", {}),
        ("x1 + ... + x8", {"robust": True}),
        ("x1 + ... + x8 + gaps", {"missing": "impute"}),
        ("np.sign(x1) + np.sign(x2) + np.sign(x3) + np.sign(x4)", {"family": "poisson"}),
    ],
)
def test_nor_where_each_fold_is_fitted_from_scratch(right, options):
    data = collinear(36, 40)
    data = data.assign(gaps=data.x9.mask(data.index % 9 == 0), y1=np.round(abs(data.y1) / 4))
    assert_order_is_nothing(partial(sg.sr, groups=False, **options), f"y1 ~ {right}", data)
