"""The summary is one page, and the plots agree with it."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sigmodels as sg
from tests.support import close, collinear

MEAT = sg.datasets.tecator().drop_duplicates()


def table_of(res, title, **options):
    (table,) = (each for each in res.summary(**options).tables if each.title.startswith(title))
    return pd.DataFrame(table.body, columns=table.head).set_index(table.head[0])


@pytest.mark.parametrize(
    ("formula", "data", "most"),
    [
        ("y1 + y2 ~ x1 + ... + x10", collinear(30, 10, 2), 70),
        ("fat ~ x001 + ... + x100", MEAT, 45),
        ("fat ~ . - water - protein", MEAT, 45),
        ("fat ~ spectrum(x001 + ... + x100)", MEAT[:60], 45),
        ("C(fat > 20) ~ x001 + ... + x100", MEAT[:60], 55),
    ],
    ids=["two responses", "a range", "a dot", "views", "classes"],
)
def test_it_is_one_page_with_three_notes(formula, data, most):
    summary = sg.sr(formula, data).summary()
    assert len(str(summary).splitlines()) <= most and len(summary.notes) <= 3


def test_the_fit_has_a_calibrations_figures():
    data = collinear(40, 12, noise=3)
    res = sg.sr("y1 ~ .", data)
    left_out = [
        sg.sr("y1 ~ .", data.drop(index=i), ncomp=res.ncomp, scale=False) for i in data.index
    ]
    errors = np.array([fit.predict(data)[i] - data.y1[i] for i, fit in enumerate(left_out)])
    row = table_of(res, "Fit", digits=6).loc["y1"]
    close(row[["RMSEC", "RMSECV"]], np.sqrt([np.mean(res.resid**2), np.mean(errors**2)]), 1e-5)
    close(row.Q2, 1 - np.mean(errors**2) / data.y1.var(ddof=0), 1e-4)
    close(row.range.split(" to "), [data.y1.min(), data.y1.max()], 1e-5)
    assert table_of(res, "Directions", digits=6).RMSECV[str(res.ncomp)] == row.RMSECV


def test_many_dummies_give_way_to_their_test():
    data = collinear(600, 3).assign(site=np.arange(600) % 51, t=np.arange(600) % 2)
    res = sg.sr("y1 ~ fixed(t + C(site)) + x1 + x2 + x3", data)
    assert table_of(res, "Fixed").index.tolist() == ["t"] and "shrunk" not in table_of(res, "Fixed")
    close(table_of(res, "Terms")["p-value"]["C(site)"], res.anova().pvalue["C(site)"], 1e-3)
    assert len(table_of(res, "Fixed", max_terms=None)) == 51


@pytest.mark.parametrize("fit", [sg.sr, sg.envelope, sg.sparse_pls])
def test_it_does_not_depend_on_what_was_called_before(fit):
    fresh, used = (fit("y1 ~ .", collinear(30, 6), ncomp=2) for _ in range(2))
    _ = used.cv.rmsep, used.significant_sets(), used.anova()
    assert str(used.summary()) == str(fresh.summary())
    assert str(pickle.loads(pickle.dumps(used)).summary()) == str(fresh.summary())
    assert "Sets" in str(used.summary(sets=True)) and "Sets" not in str(used.summary())


def test_a_region_prints_its_centre_and_axes():
    res = sg.sr("y1 ~ x1 + x2 + x3", collinear(), ncomp=1)
    region, theirs = res.conf_region(), res.ols
    shown = table_of(region, "95% confidence region", digits=6)
    values, vectors = np.linalg.eigh(theirs.cov_params().iloc[1:, 1:])
    close(shown.centre[:3], theirs.params[1:], 1e-5)
    close(shown.iloc[3, 1:], np.sqrt(3 * stats.f.isf(0.05, 3, 56) * values[::-1]), 1e-5)
    close(abs(shown.iloc[:3, 1:].astype(float)), abs(vectors[:, ::-1]), 1e-3)
    assert "normal errors" in " ".join(repr(region).split())
    assert "flat in 2" in repr(res.update(cov_type="small_bias").conf_region())


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    plt.close("all")


def test_the_overview_shows_held_out_rows_with_the_summarys_figures():
    res = sg.sr("y1 ~ .", collinear(), weights=np.linspace(1, 9, 60))
    figure, row = res.plot(), table_of(res, "Fit").loc["y1"]
    (ax,) = (each for each in figure.axes if each.get_title() == "Predicted against observed")
    close(ax.lines[0].get_ydata(), res.cv.predictions)
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert {f"RMSECV {row.RMSECV}", f"Q2 {row.Q2}"} <= set(legend)
    figure.canvas.draw()
    for legend in filter(None, (each.get_legend() for each in figure.axes)):
        assert not any(legend.get_window_extent().overlaps(each.bbox) for each in figure.axes)


def test_ridge_has_no_panel_of_one_point():
    titles = [ax.get_title() for ax in sg.ridge("y1 ~ .", collinear()).plot().axes]
    assert titles == ["Coefficients", "Predicted against observed", "Residuals", "Outliers"]


@pytest.mark.parametrize("sensors", [1, 5])
def test_lags_are_not_joined_like_a_spectrum(sensors):
    lags = [f"x{j + 1}.shift({k})" for j in range(sensors) for k in range(45 // sensors)]
    ax = sg.sr(f"y1 ~ {' + '.join(lags)}", collinear(400), ncomp=2).plot("coefficients")
    assert ax.lines[0].get_linestyle() == "None" and len(ax.get_xticks()) == sensors


def test_plots_and_validation_have_one_alarm_level():
    res, test = sg.sr("fat ~ x001 + ... + x100", MEAT[:120]), MEAT[120:]
    limit = res.diagnostics(test, res.validate(test).limit).q_limit.iloc[0]
    close(res.plot("outliers", new=test).lines[-1].get_ydata()[0], limit)
