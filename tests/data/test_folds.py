"""Every way of giving folds, with gaps, in chunks and repeated."""

import io
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as ms

import sigmodels as sg
from tests.support import arrays, close, collinear, every_method

DATA = collinear(60, 20, noise=6)
GAPPY = DATA.assign(x2=DATA.x2.mask(DATA.index == 7))


@every_method
def test_a_splitter_is_drawn_from_once(fit):
    found, expected = (
        fit(
            "y1 ~ .",
            data,
            select="cv",
            max_ncomp=3,
            cv=ms.KFold(3, shuffle=True, random_state=np.random.RandomState(0)),
        )
        for data in (GAPPY, GAPPY.dropna())
    )
    close(found.cv.rmsep, expected.cv.rmsep)


class ByValue:
    def split(self, X, y, groups=None):
        high = X[:, 0] + y > np.median(X[:, 0] + y)
        return [(np.flatnonzero(side), np.flatnonzero(~side)) for side in (high, ~high)]


@pytest.mark.parametrize(
    "splitter", [ByValue(), ms.StratifiedKFold(3), ms.GroupKFold(3), ms.LeaveOneGroupOut()]
)
def test_a_splitter_is_given_x_y_and_groups(splitter):
    data = GAPPY.assign(y1=1.0 * (GAPPY.y1 > GAPPY.y1.median()), batch=np.arange(60) // 11)
    clean, grouped = data.dropna(), "Group" in type(splitter).__name__
    x, y = arrays(clean)
    splits = list(splitter.split(x, y[:, 0], clean.batch if grouped else None))
    res = sg.sr("y1 ~ . - batch", data, ncomp=2, cv=splitter, groups="batch" if grouped else None)
    close(res.cv.rmsep, sg.sr("y1 ~ . - batch", clean, ncomp=2, cv=splits).cv.rmsep)


def test_splits_of_all_rows_lose_those_with_gaps():
    res = sg.sr("y1 ~ .", GAPPY, ncomp=2, cv=ms.LeaveOneOut().split(GAPPY))
    close(res.cv.rmsep, sg.sr("y1 ~ .", GAPPY.dropna(), ncomp=2, cv="loo").cv.rmsep)


@every_method
@pytest.mark.parametrize("cv", [[([0], [1, 2])], ["a"] * 59 + ["b"], ms.TimeSeriesSplit(59)])
def test_a_fold_of_one_row(fit, cv):
    with pytest.raises(ValueError, match="only 1 of the rows"):
        fit("y1 ~ .", DATA, select="cv", cv=cv)


@pytest.mark.parametrize("n", [60, 2400])
def test_fold_labels_however_they_were_read(n):
    data = collinear(n, 3).assign(site=np.repeat(["1", "pilot", "1", "2", "3", "2"], n // 6))
    expected = sg.sr("y1 ~ .", data, cv="site", select="cv")
    chunks = pd.read_csv(io.StringIO(data.to_csv(index=False)), chunksize=n // 5)
    for res in (
        sg.sr("y1 ~ .", chunks, cv="site", select="cv"),
        sg.sr("y1 ~ . - site", data, cv=data.site.values, select="cv"),
    ):
        assert res.cv.folds == "4 labelled folds"
        close(res.cv.rmsep, expected.cv.rmsep)


@pytest.mark.parametrize("select", ["onesigma", "cv"])
def test_repeating_the_folds_adds_no_information(select):
    splits = list(ms.KFold(5).split(DATA))
    once, often = (sg.sr("y1 ~ .", DATA, select=select, cv=splits * times) for times in (1, 50))
    assert once.ncomp == often.ncomp
    close(often.cv.se, once.cv.se)
    close(often.get_prediction(DATA).summary_frame(), once.get_prediction(DATA).summary_frame())
    errors = DATA.y1 - once.cv.predictions
    close(once.cv.se.loc[once.ncomp], errors.sem())


def test_dask_frames_after_a_merge_or_a_shuffle():
    data = collinear(3000, 4).assign(key=np.arange(3000) % 50)
    extra = pd.DataFrame({"key": range(50), "z": np.sin(np.arange(50))})
    parts = dd.from_pandas(data, 6)
    for lazy, frame in [
        (parts.merge(dd.from_pandas(extra, 3), on="key", broadcast=False), data.merge(extra)),
        (parts.shuffle("key"), data),
        (parts.map_partitions(lambda part: part.sample(frac=1)), data),
    ]:
        res = sg.sr("y1 ~ .", lazy, ncomp=3)
        close(res.params, sg.sr("y1 ~ .", frame, ncomp=3).params)
        by_key = sg.sr("y1 ~ .", frame.assign(k=frame.key), ncomp=3, cv="k")
        close(res.update(cv="key").cv.rmsep, by_key.cv.rmsep)
        assert res.cv.folds == "10 interleaved folds"


def test_dask_fits_at_once_do_not_share_tasks():
    from distributed import Client

    data = collinear(2000, 4)
    parts, formulas = dd.from_pandas(data, 4), [f"y1 ~ . - x{j}" for j in range(1, 5)] * 2
    with (
        dask.config.set(delayed_pure=True),
        Client(processes=False, n_workers=1, dashboard_address=None),
        ThreadPoolExecutor(8) as pool,
    ):
        for formula, res in zip(formulas, pool.map(lambda f: sg.sr(f, parts), formulas)):
            close(res.params, sg.sr(formula, data).params)


def test_whole_numbers_as_objects_under_dask():
    data = (
        collinear(2000, 2)
        .assign(k=np.arange(2000) % 5, code=list("1234") * 500)
        .astype({"k": object})
    )
    for lazy in (dd.from_pandas(data, 3), dd.from_map(lambda d: d, [data], meta=data[:0])):
        res = sg.sr("y1 ~ .", lazy[lazy.x1 < 1e9])
        pd.testing.assert_series_equal(res.params, sg.sr("y1 ~ .", data).params)
        close(res.predict(lazy).compute(), res.predict(data))
