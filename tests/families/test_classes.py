"""A factor as the response."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn import metrics
from sklearn.datasets import make_blobs
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import sigmodels as sg
from sigmodels.families import calibration
from sigmodels.sklearn import SignificanceClassifier
from tests.support import close, collinear, dataset, every_method


def kinds(n=90, p=5, k=3, apart=1.0, seed=0):
    """Return rows sorted by their class."""
    rng, codes = np.random.default_rng(seed), np.arange(n) * k // n
    x = rng.normal(size=(n, p)) + apart * np.cos(np.outer(codes + 1, np.arange(1, p + 1)))
    return pd.DataFrame(x).add_prefix("x").assign(kind=np.array(list("abcdefghijklmn"))[codes])


@every_method
@pytest.mark.parametrize(("p", "k"), [(5, 2), (5, 3), (70, 2), (70, 3)])
def test_every_method_tells_classes_and_is_saved(fit, p, k, tmp_path):
    data, new = kinds(48, p, k, 2.0), kinds(60, p, k, 2.0, seed=1)
    if getattr(fit, "__name__", "") == "restricted" and p > 5:
        data, new = (each.iloc[:, -6:] for each in (data, new))
    res = fit("kind ~ .", data)
    chances = res.predict_proba(new)
    assert (
        chances.columns.tolist() == list("abc")[:k]
        and res.predict(new).eq(chances.idxmax(axis=1)).all()
    )
    close(chances.sum(axis=1), np.ones(60))
    assert res.predict(new).eq(new.kind).mean() > 0.7 and "confusion matrix" in str(res.summary())
    res.save(tmp_path / "model.json")
    for other in (sg.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(res))):
        close(other.predict_proba(new), chances)
        assert other.confusion.equals(res.confusion) and str(other.summary()) == str(res.summary())
    assert other.predict().equals(res.predict(data))


def test_pls_is_pls_on_the_indicators():
    data = kinds()
    own = sg.pls(
        "a + b + c ~ .", pd.get_dummies(data, prefix="", prefix_sep="", dtype=float), ncomp=2
    )
    close(sg.pls("kind ~ .", data, ncomp=2).params, own.params)


def test_two_classes_are_a_binomial_model_by_default():
    data = kinds(k=2)
    res, own = sg.sr("kind ~ .", data, ncomp=2), sg.sr("kind ~ .", data, ncomp=2, family="binomial")
    close(res.predict_proba(data), own.predict_proba(data))
    close(own.predict(data), res.predict_proba(data).b)


@pytest.mark.parametrize("k", [2, 3, 12])
def test_the_calibration_maximises_its_penalised_likelihood(k):
    rng, codes = np.random.default_rng(0), np.arange(120) % k
    shown = (np.eye(k)[codes] + rng.normal(size=(120, k)))[:, k == 2 :]
    whole = (
        np.column_stack([-shown, shown]) / 2
        if k == 2
        else shown - shown.mean(axis=1, keepdims=True)
    )
    smoothing = calibration.LABEL_SMOOTHING / (120 / k + 2)
    targets = np.where(np.eye(k)[codes], 1 - smoothing, smoothing / (k - 1))

    def logs(b):
        own = shown @ b[1 + k :].reshape(k, k) if k == 3 else 0
        return special.log_softmax(b[0] * whole + b[1 : 1 + k] + own, axis=1)

    def loss(b):
        return (
            -np.sum(targets * logs(b))
            + (1e-3 * b[: 1 + k] @ b[: 1 + k] + 0.1 * b[1 + k :] @ b[1 + k :]) / 2
        )

    best = optimize.minimize(loss, np.zeros(1 + k + 9 * (k == 3))).x
    close(
        calibration.Logit.of(shown, codes, np.ones(120), k).log_probabilities(shown),
        logs(best),
        1e-3,
    )


def test_held_out_predictions_are_each_folds_own():
    data, folds = kinds(), np.arange(90) % 3
    data["w"] = np.linspace(1, 3, 90)
    res = sg.pls("kind ~ .", data, ncomp=2, cv=folds, groups=False, weights="w")
    own = sg.pls("kind ~ .", data[folds > 0], ncomp=2, weights="w").decision_function(
        data[folds == 0]
    )
    close(res._model.fits.cv.predictions(2)[2, :30], own)


@pytest.mark.parametrize("k", [2, 4])
def test_the_figures_are_scikit_learns(k):
    data, new = kinds(200, k=k), kinds(100, k=k, seed=1)
    new.loc[0, "x0"] = new.loc[1, "kind"] = None
    res = sg.sr("kind ~ .", data)
    close(res.confusion, metrics.confusion_matrix(data.kind, res.cv.predictions))
    close(res.cv.log_loss[res.ncomp], metrics.log_loss(data.kind, res.cv.probabilities), 0.05)
    assert res.cv.log_loss[res.ncomp] <= 1.005 * res.cv.log_loss.min()
    found, rest = res.validate(new), new[2:]
    chances, predicted = res.predict_proba(rest), res.predict(rest)
    expected = [
        98,
        metrics.accuracy_score(rest.kind, predicted),
        metrics.balanced_accuracy_score(rest.kind, predicted),
        metrics.log_loss(rest.kind, chances),
        ((chances - pd.get_dummies(rest.kind)) ** 2).sum(axis=1).mean(),
    ]
    close(found.table.iloc[0, :5].astype(float) / expected, np.ones(5))
    close(found.confusion, metrics.confusion_matrix(rest.kind, predicted))
    close(found.log_loss[1], res.update(ncomp=1).validate(new).table.log_loss)
    assert pd.isna(res.predict(new)[0]) and "2 with no" in str(found.summary())
    assert res.augment(new).columns[-k - 1] == "predicted" and len(res.glance()) == 1
    table = sg.compare(sr=res, pls=sg.pls("kind ~ .", data))
    assert table.index.tolist() == ["sr", "pls"] and table.accuracy.min() > 0.5


def test_probabilities_are_calibrated():
    res, new = sg.sr("kind ~ .", kinds(600, 30, 3, 0.3)), kinds(6000, 30, 3, 0.3, seed=1)
    confidence, right = res.predict_proba(new).max(axis=1), res.predict(new).eq(new.kind)
    for _, part in right.groupby(pd.qcut(confidence, 4), observed=True):
        assert abs(part.mean() - confidence[part.index].mean()) < 0.06


@pytest.mark.parametrize("cv", [None, "loo"])
@pytest.mark.parametrize(("fit", "k"), [(sg.pls, 2), (sg.sr, 3)])
def test_noise_is_not_separated(fit, k, cv):
    found = [fit("kind ~ .", kinds(30, 300, k, 0.0, seed), ncomp=3, cv=cv) for seed in range(12)]
    assert np.mean([res.rsquared for res in found]) > 0.95  # so the scores look perfect
    assert np.mean([res.directions.pvalue[1] < 0.05 for res in found]) < 0.2
    assert np.mean([res.cv.accuracy for res in found]) < 1 / k + 0.1
    assert np.mean([res.cv.log_loss[3] for res in found]) > 0.97 * np.log(k)


@pytest.mark.parametrize("cv", [None, 5, StratifiedKFold(5)])
def test_each_fold_has_a_share_of_each_sorted_class(cv):
    data = kinds(400, k=2, apart=3.0)
    data.loc[390:, "kind"] = "rare"
    for test in sg.pls("kind ~ .", data, cv=cv).cv.splits.tests:
        assert data.kind[test].nunique() == 3


@given(st.integers(0, 10**6), st.sampled_from([2, 3]))
def test_the_names_of_the_classes_change_nothing(seed, k):
    data = kinds(45, k=k, seed=seed)
    renamed = data.assign(kind=data.kind.map({"a": 9, "b": 5, "c": 1}))
    one, other = (
        sg.sr("kind ~ .", data, ncomp=2, cv="loo"),
        sg.sr("C(kind) ~ .", renamed, ncomp=2, cv="loo"),
    )
    close(other.predict_proba(data).iloc[:, ::-1], one.predict_proba(data), 1e-3)


def test_with_gaps_groups_spectra_and_unused_levels():
    data = kinds(90, 20, apart=2.0)
    gappy = data.mask(
        (np.random.default_rng(0).random(data.shape) < 0.05) & (data.columns != "kind")
    )
    unused = data.astype({"kind": pd.CategoricalDtype(["c", "never", "a", "b"])})
    assert sg.sr("kind ~ .", unused).classes.tolist() == ["c", "a", "b"]
    for res in (
        sg.sr("kind ~ .", gappy, missing="impute"),
        sg.sr("kind ~ .", gappy[:60], missing="impute"),
        sg.sr("kind ~ .", data[:60], groups=np.arange(60) // 3),
        sg.sr("kind ~ spectrum(np.cumsum(., axis=1))", data[:60]),
    ):
        assert res.nobs in (60, 90) and res.cv.accuracy > 0.9


def test_plots():
    from matplotlib import pyplot as plt

    for k, fit in [(2, sg.sr), (3, sg.sr), (3, sg.pls)]:
        res, new = fit("kind ~ .", kinds(k=k), ncomp=2), kinds(k=k, seed=1)
        for given_rows in (None, new):
            legend = res.plot("scores", new=given_rows).get_legend().get_texts()
            assert set(res.classes) <= {text.get_text().strip() for text in legend}
        assert (
            len(res.plot().axes) == 6
            and res.validate(new).plot().axes[0].get_xlabel() == "predicted"
        )
        plt.close("all")


def test_forages_are_told_apart():
    data = dataset("classes/forages.csv.gz").sort_values("y")
    res = sg.sr("y ~ .", data.drop(data.index[::4]))
    assert res.validate(data[::4]).table.accuracy.item() > 0.94


def test_refusals():
    data = kinds()
    res = sg.sr("kind ~ .", data)
    for work, message in [
        (lambda: sg.sr("kind + x0 ~ x1", data), "only response"),
        (lambda: sg.sr("kind ~ .", data[:30]), "only the class 'a'"),
        (
            lambda: sg.sr("kind ~ .", data.assign(kind=[f"s{i}" for i in range(90)])),
            "different labels",
        ),
        (lambda: sg.sr("kind ~ .", data, sigma="ar1"), "no sigma"),
        (lambda: sg.sr("kind ~ x0", [data] * 5), "in memory"),
        (lambda: res.validate(data.assign(kind="z")), "level 'z'"),
        (lambda: res.get_prediction(data), "predict_proba"),
        (lambda: res.recalibrate(data), "linear model"),
    ]:
        with pytest.raises(ValueError, match=message):
            work()


@parametrize_with_checks([SignificanceClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_many_tight_classes_are_not_taken_for_replicates():
    x, y = make_blobs(300, 3, centers=10, random_state=0)
    assert SignificanceClassifier().fit(x, y).score(x, y) > 0.9


def test_few_groups_and_lags():
    data = kinds(apart=2.0).sample(frac=1, random_state=0).reset_index(drop=True)
    assert sg.sr("kind ~ .", data, groups=np.arange(90) % 4).cv.accuracy > 0.9
    res = sg.sr("kind ~ x0 + x1.shift(1)", data[:80])
    close(res.forecast(data[80:]), res.predict_proba(data)[80:])


def test_what_cannot_be_classified_is_said():
    data = kinds()
    model = SignificanceClassifier(options={"missing": "impute"}).fit(
        data.iloc[:, :5].to_numpy(), data.kind
    )
    with pytest.raises(ValueError, match="all NaN"):
        model.predict([[np.nan] * 5])
    with pytest.raises(AttributeError, match=r"write C\(y\)"):
        sg.sr("I(x0 > 0) ~ x1", data).predict_proba(data)


def test_the_held_out_brier_score_is_that_of_the_probabilities():
    data = collinear(90, 5)
    data["y1"] = pd.qcut(data.y1, 3, labels=list("abc"))
    cv = sg.sr("y1 ~ .", data).cv
    close(cv.brier, np.sum((cv.probabilities - pd.get_dummies(data.y1)).to_numpy() ** 2) / 90)


def _wine():
    from sklearn.datasets import load_wine

    return load_wine(as_frame=True).frame


def test_the_reported_log_loss_is_that_of_the_held_out_probabilities(tmp_path):
    from sklearn.metrics import log_loss

    res = sg.sr("C(target) ~ .", wine := _wine())
    res.save(tmp_path / "wine.json")
    for each in res, sg.load(tmp_path / "wine.json"):
        close(each.glance().log_loss, log_loss(wine.target, res.cv.probabilities))


def test_a_row_is_diagnosed_in_the_space_of_its_likeliest_class():
    res = sg.sr("C(target) ~ .", wine := _wine())
    found, classes = res.diagnostics(wine), res.predict(wine)
    for level, response in zip(res.classes, res.responses):
        own = res[response].diagnostics(wine)
        pd.testing.assert_frame_equal(found[classes == level], own[classes == level])
    close(res.contributions(wine).sum(axis=1), found.q)
    close(res.validate(wine, 0.05).table.flagged, found.flagged.mean())


def test_the_class_sizes_are_the_training_rows_counts():
    data = collinear(30, 3).assign(y1=list("aaabbc") * 5)
    assert sg.sr("y1 ~ .", data).class_sizes.to_dict() == {"a": 15, "b": 10, "c": 5}
