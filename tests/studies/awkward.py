"""Missing values, gross errors, classes, counts and forecasts. Run: python -m tests.studies.awkward

It needs ../shared. With process-improve installed, its PLS is measured beside ours.
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from itertools import product

import numpy as np
import pandas as pd
from scipy import signal, special, stats
from sklearn import datasets
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.tsa.statespace.sarimax import SARIMAX

import sigmodels as sg
from tests.studies.accuracy import score, splits, task
from tests.studies.calibration import quietly
from tests.studies.designs import autoregressive
from tests.studies.markdown import table
from tests.support import dataset, reference


def with_gaps(data, rng, share=0.05):
    gaps = pd.DataFrame(rng.random(data.shape) < share, data.index, data.columns)
    return data.mask(gaps.assign(y=False))


def numeric(data):
    return pd.get_dummies(data, drop_first=True).astype(float)


def by_process_improve(train, test, count):
    from process_improve.multivariate import PLS

    x = train.drop(columns="y")
    x = x.loc[:, x.std() > 0]
    model = PLS(count).fit(x, train[["y"]])
    try:
        return test.y - model.project(test[x.columns]).y_hat.iloc[:, 0]
    except np.linalg.LinAlgError:  # its default way to fill new rows fails on some spectra
        return test.y - model.project(test[x.columns], method="scp").y_hat.iloc[:, 0]


def gaps(name):
    data, tests = task(name), reference("accuracy")[name]["test_rows"]
    holed = with_gaps(data, np.random.default_rng(0))
    whole = score(splits(data, tests))[0]
    rmsep, coverage, _ = score(splits(holed, tests), missing="impute")
    row = {"task": name, "RMSEP over complete": rmsep / whole, "coverage": coverage}
    if find_spec("process_improve"):  # given the count that is best on the complete rows
        dummies = numeric(data)
        holed = dummies.mask(holed.isna().reindex(columns=dummies.columns, fill_value=False))
        errors = []
        for (train, _), pair in zip(splits(dummies, tests), splits(holed, tests)):
            count = sg.pls("y ~ .", train, scale=True, select="cv", max_ncomp=20).ncomp
            errors.extend(by_process_improve(*pair, max(count, 1)))
        row["process-improve"] = np.sqrt(np.mean(np.square(errors))) / whole
    return row


def analytes(name):
    soil = dataset("awkward/soil_three_analytes.csv.gz")
    train, test = soil[soil.train == 1], soil[soil.train == 0]
    fits = {
        "together": sg.sr("Nt + Ciso + CEC ~ . - train", train, missing="impute")[name],
        "alone": sg.sr(f"{name} ~ nm1100 + ... + nm2490", train),
        "complete rows": sg.sr("Nt + Ciso + CEC ~ . - train", train.dropna())[name],
    }
    return {"analyte": name} | {k: v.validate(test).table.rmsep[name] for k, v in fits.items()}


SPOILS = ["clean", "responses", "noisy rows", "shifted", "stretched", "clump"]


def spoiled(data, kind, rng):
    """Spoil a tenth of the rows. Factors are left as they are."""
    x, y = (
        data.select_dtypes("number").drop(columns="y").astype(float),
        data.y.to_numpy(float, copy=True),
    )
    values, bad = x.to_numpy(copy=True), rng.choice(len(y), round(len(y) / 10), replace=False)
    centre, sd, off = values.mean(axis=0), values.std(axis=0), rng.uniform(3, 6, len(bad)) * y.std()
    if kind == "responses":
        y[bad] += off * rng.choice([-1, 1], len(bad))
    elif kind == "noisy rows":
        values[bad] += 3 * sd * rng.normal(size=values[bad].shape)
    elif kind == "shifted":
        values[bad], y[bad] = values[bad] + 4 * sd, y[bad] - off / 2
    elif kind == "stretched":
        values[bad] = centre + 4 * (values[bad] - centre)
    elif kind == "clump":
        values[bad] = centre + 5 * (values[y.argmax()] - centre) + 0.3 * (values[bad] - centre)
        y[bad] = y.min()
    changed = pd.DataFrame(values, x.index, x.columns).assign(y=y)
    return pd.concat([data.drop(columns=changed.columns), changed], axis=1)


def errors_of(pairs, **options):
    found = [test.y - sg.sr("y ~ .", train, **options).predict(test) for train, test in pairs]
    return np.sqrt(np.mean(np.concatenate(found) ** 2))


def gross(name):
    pairs = splits(task(name), reference("accuracy")[name]["test_rows"])
    rng, plain, row = np.random.default_rng(1), errors_of(pairs), {"task": name}
    for kind in SPOILS:
        spoilt = [(spoiled(train, kind, rng), test) for train, test in pairs]
        row[kind] = errors_of(spoilt, robust=True) / plain
        if kind == "responses":
            row["responses, not robust"] = errors_of(spoilt) / plain
    return row | {"coverage, clean": score(pairs[:4], robust=True)[1]}


def labelled(name):
    if hasattr(datasets, f"load_{name}"):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        return x.assign(y=y.astype("category"))
    return dataset(f"classes/{name}.csv.gz")


def classes(name):
    warnings.simplefilter("ignore")  # scikit-learn's, of its own future
    data = labelled(name).sort_values("y", kind="stable").reset_index(drop=True)
    x, codes = numeric(data.drop(columns="y")), pd.factorize(data.y, sort=True)[0]
    truth, ours, theirs = [], [], []
    folds = RepeatedStratifiedKFold(
        n_splits=5, n_repeats=1 if name == "forages" else 3, random_state=1
    )
    for train, test in folds.split(x, codes):
        peer = make_pipeline(
            StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss", max_iter=300)
        )
        theirs.extend(peer.fit(x.iloc[train], codes[train]).predict_proba(x.iloc[test]))
        ours.extend(sg.sr("y ~ .", data.iloc[train]).predict_proba(data.iloc[test]).to_numpy())
        truth.extend(np.eye(codes.max() + 1)[codes[test]])
    brier = [np.sum((np.array(each) - truth) ** 2, axis=1).mean() for each in (ours, theirs)]
    return {
        "data": name,
        "n x p, classes": f"{len(data)} x {data.shape[1] - 1}, {codes.max() + 1}",
        "Brier score": brier[0],
        "logistic": brier[1],
        "ratio": brier[0] / brier[1],
        "mean confidence": np.max(ours, axis=1).mean(),
        "accuracy": np.mean(np.argmax(ours, axis=1) == np.argmax(truth, axis=1)),
    }


def null_case(name):
    """Return data, whose ``y`` is to be shuffled, and the options."""
    kind, source = name.split(": ")
    rng = np.random.default_rng(0)
    if kind == "classes":
        data = labelled(source)
        return data.iloc[:, :: 1 if source != "forages" else 4].assign(y=data.y)[
            :: 1 + 3 * (source == "forages")
        ], {}
    if source == "quine":
        return dataset("awkward/quine").rename(columns={"Days": "y"}), {"family": "poisson"}
    data = task(source)[:200]
    if kind in ("counts", "rare events", "rare classes"):
        rate = rng.gamma(1.0, 5.0, len(data))
        y = {"counts": rng.poisson(rate), "rare events": 1 * (rate > np.quantile(rate, 0.9))}
        y["rare classes"] = pd.cut(
            rate, np.quantile(rate, [0, 0.8, 0.92, 1]), include_lowest=True
        ).astype(str)
        family = {"counts": "poisson", "rare events": "binomial"}.get(kind, "gaussian")
        return data.assign(y=y[kind]), {"family": family}
    if kind == "gaps":
        return with_gaps(data, rng, 0.15), {"missing": "impute"}
    return spoiled(data, "responses" if kind == "gross errors" else "clean", rng), {"robust": True}


NULLS = [f"classes: {name}" for name in ("alzheimer", "colon", "srbct", "forages", "wine")]
NULLS += ["counts: quine"]
NULLS += map(
    ": ".join,
    product(
        ["counts", "rare events", "rare classes", "gaps", "robust", "gross errors"],
        ["table_hitters", "table_yield", "spectra_gasoline", "omics_eye"],
    ),
)


def shuffled(name, trials=1500):
    (data, options), rng = null_case(name), np.random.default_rng(1)
    x = data.drop(columns="y")
    x = numeric(x) if name == "counts: quine" else x
    if x.select_dtypes(exclude="number").empty:
        x = {"x": x.to_numpy()}  # which is quicker to read
    pvalues = [
        sg.sr(
            "y ~ .",
            pd.DataFrame(x).assign(y=y) if isinstance(x, pd.DataFrame) else x | {"y": y},
            ncomp=0,
            **options,
        ).directions.pvalue[1]
        for y in (data.y.sample(frac=1, random_state=rng).array for _ in range(trials))
    ]
    shape = f"{len(data)} x {data.shape[1] - 1}"
    return {"shuffled": name, "n x p": shape, "size at 0.05": np.mean(np.less(pvalues, 0.05))}


def generalized(case, trials=150):
    (family, n, p), rng, found = case, np.random.default_rng(0), []
    for _ in range(trials):
        x, beta = (
            autoregressive(rng, n + 100, p),
            np.convolve(rng.normal(size=p), np.hanning(5), "same"),
        )
        beta *= (1.5 if family == "binomial" else 0.6) / np.std(x @ beta)
        mean = special.expit(x @ beta) if family == "binomial" else np.exp(1.5 + x @ beta)
        y = rng.binomial(1, mean) if family == "binomial" else rng.poisson(rng.gamma(mean / 2, 2))
        res = sg.sr("y ~ x", {"x": x[:n], "y": y[:n]}, family=family)
        frame, limits = (
            res.get_prediction({"x": x[n:]}).summary_frame().to_numpy(),
            res.conf_int()[1:],
        )
        found.append(
            {
                "coefficients": np.mean((limits[0] <= beta) & (beta <= limits[1]))
                if p < n
                else np.nan,
                "means": np.mean((frame[:, 2] <= mean[n:]) & (mean[n:] <= frame[:, 3])),
                "new rows": np.mean((frame[:, 4] <= y[n:]) & (y[n:] <= frame[:, 5])),
            }
        )
    return {"family": family, "n x p": f"{n} x {p}", **pd.DataFrame(found).mean()}


def forecasts(case, trials=60, ahead=50):
    (n, p, rho), rng, ours, theirs, plain = case, np.random.default_rng(0), [], [], []
    for _ in range(trials):
        x = signal.lfilter([1], [1, -0.7], autoregressive(rng, n + ahead, p), axis=0)
        noise = signal.lfilter([1], [1, -rho], rng.normal(size=n + ahead + 200))[200:]
        y = x @ rng.normal(size=p) / np.sqrt(p) + noise
        res, new = sg.sr("y ~ x", {"x": x[:n], "y": y[:n]}, sigma="ar1"), {"x": x[n:], "y": y[n:]}
        frames = (res.forecast(new, one_step=each).summary_frame() for each in (True, False))
        ours.append([[y[n:] - f["mean"], f.obs_ci_upper - f["mean"]] for f in frames])
        exog = np.column_stack([np.ones(len(y)), x])
        peer = SARIMAX(y[:n], exog[:n], order=(1, 0, 0)).fit(disp=False, maxiter=200)
        theirs.append(peer.extend(y[n:], exog[n:]).resid)
        plain.append(y[n:] - res.predict(new))
    (errors, halves), (later, wider) = np.moveaxis(np.array(ours), 0, 2)
    rmse, peer, alone = (np.sqrt(np.mean(np.square(each))) for each in (errors, theirs, plain))
    return {
        "n x p, rho": f"{n} x {p}, {rho}",
        "RMSE": rmse,
        "over SARIMAX's": rmse / peer,
        "RMSE of predict()": alone,
        "coverage": np.mean(abs(errors) <= halves),
        "coverage, 1 to 50 ahead": np.mean(abs(later) <= wider),
    }


def main():
    tasks = list(reference("accuracy"))
    jobs = {
        "gaps": (gaps, tasks),
        "analytes": (analytes, ["Nt", "Ciso", "CEC"]),
        "gross": (gross, tasks),
        "classes": (
            classes,
            ["forages", "alzheimer", "colon", "srbct", "wine", "breast_cancer", "iris"],
        ),
        "shuffled": (shuffled, NULLS),
        "generalized": (
            generalized,
            [
                (f, *s)
                for f in ("binomial", "poisson")
                for s in [(500, 8), (100, 8), (150, 40), (60, 200)]
            ],
        ),
        "forecasts": (
            forecasts,
            [(200, 5, 0.8), (200, 5, 0.95), (60, 5, 0.5), (150, 20, 0.8), (200, 5, -0.5)],
        ),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(jobs))
    with ProcessPoolExecutor(initializer=quietly) as pool:
        for part in parser.parse_args().parts:
            frame = pd.DataFrame(pool.map(*jobs[part]))
            if part in ("gaps", "gross"):
                frame.loc[len(frame)] = ["geometric mean", *stats.gmean(frame.iloc[:, 1:])]
            print(table(frame), flush=True)


if __name__ == "__main__":
    main()
