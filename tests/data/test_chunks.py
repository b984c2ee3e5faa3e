"""Data in chunks gives the in-memory answer."""

import os
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import sigmodels as sg
from tests.support import close, collinear, every_method

FORMULA = "y1 + y2 ~ x1 + ... + x4 + C(g, Treatment('c')) * x5 + h + np.abs(x6)"


def frame(n=3000):
    rng = np.random.default_rng(0)
    data = collinear(n, 6, 2).assign(g=np.repeat(list("dbca"), n // 4), h=rng.choice(["u", "v"], n))
    data = data.assign(w=rng.integers(0, 4, n), fold=rng.integers(0, 5, n), x1=data.x1 + 1e6)
    data.loc[rng.choice(n, 40), "x2"] = np.nan
    data.loc[1200:1499, "y1"] = np.nan  # a whole part with nothing usable
    return data


def pieces(data):
    return [data[:0], *(data[i : i + 300] for i in range(0, len(data), 300)), data[:0]]


FORMS = {
    "list": pieces,
    "iterator": lambda data: iter(pieces(data)),
    "dask": lambda data: dd.from_map(lambda part: part, pieces(data), meta=data[:0]),
}


def same(res, expected, new):
    assert not res.has_rows and (res.ncomp, res.nobs) == (expected.ncomp, expected.nobs)
    assert res.params.index.equals(expected.params.index)
    close(res.params[1:], expected.params[1:])
    for member in ("params", "tvalues", "llf", "df_model"):
        close(getattr(res, member), getattr(expected, member))
    close(res.directions.tau, expected.directions.tau)
    close(res.get_prediction(new).summary_frame(), expected.get_prediction(new).summary_frame())
    close(*(each.diagnostics(new).filter(regex="(leverage|t2|q)\\W*$") for each in (res, expected)))
    close(res.anova(), expected.anova(), 1e-6)
    # The errors can be checked only where the rows are kept.
    assert res.summary().tables[-1].body == expected.summary().tables[-1].body


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS.keys())
@pytest.mark.parametrize(
    "options",
    [{}, {"weights": "w", "scale": True, "subset": "x3 < 2"}, {"cv": "fold", "select": "onesigma"}],
)
def test_equals_the_fit_in_memory(form, options):
    data = frame()
    same(
        sg.sr(FORMULA, form(data), **options),
        sg.sr(FORMULA, data, **options),
        data.dropna().query("w > 0")[::100],
    )


@every_method
def test_consecutive_folds(fit):
    data = frame().drop(columns=["g", "h"])
    res, expected = (
        fit("y1 ~ .", each, ncomp=3, cv=7, weights="w") for each in (pieces(data), data)
    )
    close(res.cv.rmsep, expected.cv.rmsep)
    close(res.update(cov_type="jackknife").bse, expected.update(cov_type="jackknife").bse, 1e-6)


def test_transforms_learn_from_every_part():
    data, formula = frame(), "y1 ~ 0 + center(x1) + bs(x3, df=4) + g"
    same(sg.sr(formula, pieces(data)), sg.sr(formula, data), data.dropna()[::100])


def test_ill_conditioned_chunks_of_a_file(tmp_path):
    rng, meat = np.random.default_rng(0), sg.datasets.tecator()
    mixtures = pd.DataFrame(
        rng.dirichlet(np.full(215, 0.02), 4000) @ meat.to_numpy(), columns=meat.columns
    )
    mixtures.to_csv(tmp_path / "meat.csv", index=False)
    with pd.read_csv(tmp_path / "meat.csv", chunksize=90) as chunks:
        res = sg.sr("fat ~ x001 + ... + x100", chunks, ncomp=20)
    expected = sg.sr("fat ~ x001 + ... + x100", pd.read_csv(tmp_path / "meat.csv"), ncomp=20)
    close(res.params, expected.params)
    close(res.bse, expected.bse)


def test_few_rows_in_parts_are_fitted_in_memory():
    data = collinear(40, 100)
    close(sg.sr("y1 ~ .", iter([data[:25], data[25:]])).resid, sg.sr("y1 ~ .", data).resid)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"sigma": np.eye(3)}, "in memory"),
        (FORMULA, {"sigma": "ar1"}, "in memory"),
        (FORMULA, {"weights": np.ones(3000)}, "column's name"),
        (FORMULA, {"cv": "loo"}, "number of folds"),
        (FORMULA, {"select": "cv"}, "second pass.*fold labels"),
        ("y1 ~ center(x1)", {}, "second pass"),
    ],
)
def test_what_cannot_work_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        sg.sr(formula, iter(pieces(frame())), **options)


def test_predict_is_lazy():
    data, read = frame(), []
    res = sg.sr(FORMULA, data)
    lazy = res.predict(
        dd.from_map(lambda part: read.append(1) or part, pieces(data), meta=data[:0])
    )
    assert not read
    pd.testing.assert_frame_equal(lazy.compute(), res.predict(data))


def die_once(part, marker, caller):
    if 2100 in part.index and os.getpid() != caller and not Path(marker).exists():
        Path(marker).touch()
        time.sleep(0.2)  # so that it holds results of other partitions
        os._exit(1)
    return part


def test_a_cluster_that_loses_a_worker_part_way(tmp_path):
    data, options = frame(), {"weights": "w", "select": "cv"}
    marker, expected = str(tmp_path / "died"), sg.sr(FORMULA, data, **options)
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path,
        ) as cluster,
        Client(cluster),
    ):
        parts = FORMS["dask"](data).map_partitions(die_once, marker, os.getpid(), meta=data[:0])
        res = sg.sr(FORMULA, parts, **options)
        assert Path(marker).exists()
        same(res, expected, data.dropna().query("w > 0")[::100])
        close(res.cv.rmsep, expected.cv.rmsep)


def test_parts_that_differ_or_change_are_refused():
    data = collinear(1000)
    with pytest.raises(ValueError, match="only some chunks"):
        sg.sr("y1 ~ .", [data[:500].drop(columns="x2"), data[500:]])
    parts = {0: data[:500].copy(), 1: data[500:].copy()}
    res = sg.sr("y1 ~ .", parts.values())
    parts[1]["y1"] *= 2
    with pytest.raises(ValueError, match="has changed"):
        _ = res.cv


def test_compare_keeps_the_folds_of_parts():
    data = frame()
    tables = [
        sg.compare([fit(FORMULA, form(data), cv="fold", ncomp=3) for fit in (sg.sr, sg.pcr)])
        for form in (FORMS["iterator"], pd.DataFrame)
    ]
    close(tables[0].rmsecv, tables[1].rmsecv)
