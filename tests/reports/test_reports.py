"""Summaries, tidy frames, plots, and the tools of statsmodels and scikit-learn."""

import csv
import io
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
import statsmodels.formula.api as smf
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.summary2 import summary_col
from statsmodels.stats import diagnostic, stattools

import sigmodels as sg
from sigmodels.sklearn import SignificanceRegressor
from tests.support import arrays, close, collinear

mpl.use("Agg")
AWKWARD = ["<b>x</b>", "a & b_c", "50% $a$", "=SUM(A1)", "\\input{x}", 'say "1,5"']


def test_summary_shows_the_numbers():
    res = sg.sr("y1 + y2 ~ .", collinear(r=2), weights=np.linspace(1, 2, 60))
    summary = res.summary(alpha=0.1)
    assert isinstance(summary, Summary) and res._repr_html_() == res.summary().as_html()
    header, *rows = summary.tables[-1].data
    assert header[1:] == [
        "shrunk",
        "least squares",
        "std err",
        "t (53 df)",
        "P>|t|",
        "[0.05",
        "0.95]",
    ]
    expected = res["y2"].tidy(0.1).iloc[:, 2:]
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), expected, rtol=0.03, atol=0.005)


@pytest.mark.parametrize("size", [1e-9, 1.0, 1e9, 1e-120])
def test_summary_stays_narrow_and_short(size):
    data = collinear(30, 700, 8).rename(columns={"x1": "a long name " * 12})
    data.iloc[:, :8] *= size
    res = sg.sr("y1 + ... + y8 ~ .", data, ncomp=3)
    text = str(res.summary())
    assert max(map(len, text.splitlines())) <= 100 and len(text.splitlines()) < 45
    assert "700 predictors" in text and "max_terms=None" in text
    everything = res["y1"].summary(max_terms=None)
    assert max(map(len, str(everything).splitlines())) <= 100
    np.testing.assert_allclose(
        [float(row[1]) for row in everything.tables[-1].data[1:]], res.params.y1, rtol=1e-3
    )


def test_users_text_stays_text():
    summary = sg.sr("`=y<i>` ~ .", collinear().set_axis(["=y<i>", *AWKWARD], axis=1)).summary()
    page = ElementTree.fromstring(f"<div>{summary.as_html()}</div>")
    assert page.find(".//b") is None and page.find(".//i") is None
    assert set(AWKWARD) <= {"".join(cell.itertext()) for cell in page.iter("th")}
    latex = summary.as_latex()
    assert r"a \& b\_c" in latex and r"50\% \$a\$" in latex and r"\input" not in latex
    cells = [cell for row in csv.reader(io.StringIO(summary.as_csv())) for cell in row]
    assert {"'=SUM(A1)", 'say "1,5"'} <= set(cells) and not any(
        cell.startswith("=") for cell in cells
    )


def test_tidy_glance_and_augment():
    data = collinear(r=2)
    res = sg.sr("y1 + y2 ~ .", data)
    close(res.tidy().pivot(index="term", columns="response", values="estimate"), res.params)
    close(res.glance().rsquared, res.rsquared)
    close(res.augment().query("response == 'y2'").resid, res.resid.y2)
    new = res["y1"].augment(data[:3])
    close(new[["x1", "mean"]], np.column_stack([data.x1[:3], res.fittedvalues.y1[:3]]))


def test_statsmodels_tools_take_our_results():
    data = collinear(r=2)
    ours, theirs = (
        sg.sr("y1 + y2 ~ x1 + x2", data, ncomp=2)["y1"],
        smf.ols("y1 ~ x1 + x2", data).fit(),
    )
    table = summary_col(
        [ours, theirs], stars=True, info_dict={"N": lambda res: int(res.nobs)}
    ).tables[0]
    assert table.iloc[:, 0].tolist() == table.iloc[:, 1].tolist()
    for test in (
        lambda res: stattools.durbin_watson(res.resid),
        lambda res: diagnostic.het_breuschpagan(res.resid, res.model.exog)[1],
        lambda res: diagnostic.acorr_ljungbox(res.resid, 3),
        lambda res: tuple(diagnostic.acorr_breusch_godfrey(res, 2))[1],
    ):
        close(test(ours), test(theirs))


@pytest.fixture
def plt():
    import matplotlib.pyplot as pyplot

    yield pyplot
    pyplot.close("all")


@pytest.mark.parametrize(("p", "ncomp"), [(3, 0), (3, 1), (700, 3)])
def test_overview(plt, p, ncomp):
    figure = sg.sr(
        "y1 + y2 ~ .", collinear(30, p, 2).rename(columns={"y1": "$x^$"}).assign(y1=0), ncomp=ncomp
    ).plot()
    figure.canvas.draw()
    assert len(figure.axes) == 8


def test_plots_draw_the_results_on_the_axes_given(plt):
    meat = sg.datasets.tecator()
    res = sg.sr("fat ~ snv(x011 + ... + x060)", meat[:150], ncomp=4)
    for kind, expected in {
        "cv": res.cv.rmsep,
        "coefficients": res.params[1:],
        "predicted": res.fittedvalues,
        "residuals": res.studentized_resid,
        "scores": res.scores[2],
        "loadings": res.x_loadings[1],
        "outliers": (found := res.diagnostics(alpha=0.01)).q
        * found.q_limit.median()
        / found.q_limit,
    }.items():
        ax = plt.figure().add_subplot()
        assert res.plot(kind, ax=ax) is ax
        close(ax.lines[0].get_ydata(), expected)
    close(res.plot("coefficients").lines[0].get_xdata(), np.arange(11, 61))
    close(res.plot("outliers", new=meat[150:]).lines[1].get_xdata(), res.diagnostics(meat[150:]).t2)
    region = res.conf_region(terms=["snv(x011)", "snv(x012)"])
    edge = region.plot().patches[0].get_xy() - region.center.to_numpy()
    assert all(
        region.contains(region.center + 0.99 * e) and not region.contains(region.center + 1.01 * e)
        for e in edge
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator():
    assert all(
        outcome["status"] != "failed" for outcome in check_estimator(SignificanceRegressor())
    )


def test_pipeline_and_grid_search():
    data = collinear(r=2)
    x, y = arrays(data)
    grid = {"significanceregressor__ncomp": [1, 4], "significanceregressor__method": ["sr", "pcr"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), SignificanceRegressor()), grid).fit(x, y)
    close(search.predict(x), sg.sr("y1 + y2 ~ .", data, ncomp=4, scale=True).fittedvalues)


def test_a_lone_carriage_return_stays_inside_its_csv_cell():
    res = sg.sr("y1 ~ .", collinear(p=2).rename(columns={"x1": "a\r=b"}))
    rows = list(csv.reader(io.StringIO(res.summary().as_csv(), newline="")))
    assert "a\r=b" in [row[0] for row in rows if row]
