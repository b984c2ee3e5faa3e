"""Generated formulas mean what they mean to patsy, or are refused for a stated reason."""

import random

import numpy as np
import pandas as pd
import patsy
import pytest

import sigmodels as sg
from tests.support import close

N = 150
BY_ROW = [
    *("a", "b", "x", "i", "g", "h", "t") * 3,
    *("C(i)", "C(i % 2)", "i.astype(str)", "I(i & 1)", "I(i // 2)", "I(a ** 2)", "np.exp(x / 4)"),
    *("x.fillna(0)", "x.isna()", "np.nan_to_num(x)", "np.where(t, x, 0)", "g.fillna('p')"),
    *("I(a > 0)", "C(g, Sum)", "C(h, Treatment('v'))", "np.log(a + 2)", "half(x)", "I(a * x)"),
]
ACROSS_ROWS = ["x.shift(1)", "x.diff()", "a.shift(-1)", "I(x - x.mean())", "x.rolling(2).mean()"]
STATEFUL = ["center(a)", "standardize(b)", "bs(a, df=3)", "cr(b, df=3)"]
# The left side is R's, and so is given to patsy inside I().
LEFT = {
    "y": "y",
    "y + w": "y + w",
    "y - w": "I(y - w)",
    "y^2": "I(y ** 2)",
    "y / 2 - 1": "I(y / 2 - 1)",
    "y * w": "I(y * w)",
    "(y + w)": "I(y + w)",
    "-y": "I(-y)",
    "(y + w) / 2": "I((y + w) / 2)",
    "cbind(y + w, w)": "I(y + w) + w",
    "cbind(y, w^2)": "y + I(w ** 2)",
    "np.exp(y) - np.exp(w)": "I(np.exp(y) - np.exp(w))",
    "y.fillna(0) + np.abs(w)": "y.fillna(0) + np.abs(w)",
    "k": "k",
}
REASONS = "with itself|not among the terms|read differently|leaves no predictors|joins terms"


def half(x):
    return x / 2


def frame(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(N, 5)), columns=list("ywabx")).assign(
        i=rng.integers(0, 4, N),
        k=rng.integers(0, 99, N),
        g=pd.Series(rng.choice(list("rpq"), N), dtype=object),
        h=pd.Categorical(rng.choice(list("uv"), N), ["v", "u"]),
        t=rng.random(N) < 0.5,
    )
    for name in "yxg":
        data.loc[rng.choice(N, 4), name] = np.nan
    return data.set_axis(rng.permutation(N))


def right_side(rng, atoms, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice(atoms)
    left, right = (right_side(rng, atoms, depth - 1) for _ in range(2))
    operator = rng.choice(["+"] * 8 + [":", ":", "*", "*", "/", "-", "**", "intercept"])
    if operator == "**":
        return f"({left} + {right}) ** {rng.choice([1, 2, 3])}"
    if operator == "intercept":
        return rng.choice(
            [f"0 + {left}", f"{left} - 1", f"({left} - 1)", f"1 + {left}", f"{left} + 0"]
        )
    if operator == "-":
        return f"({left}) * ({right}) - ({rng.choice([left, right])})"
    return rng.choice(["{} {} {}", "({} {} {})"]).format(left, operator, right)


def case(seed):
    rng = random.Random(seed)
    atoms = rng.sample(BY_ROW, 7) + rng.sample(rng.choice([ACROSS_ROWS, STATEFUL]), 2)
    return rng.choice(list(LEFT)), right_side(rng, atoms, rng.choice([1, 2, 2, 3]))


def compared(seed):
    """Return whether a formula was accepted, having checked it if so."""
    (left, right), data = case(seed), frame(seed % 5)
    try:
        res = sg.pls(f"{left} ~ {right}", data, ncomp=0)
    except ValueError as error:
        with pytest.raises(ValueError, match=REASONS):
            raise error
        return False
    y, x = patsy.dmatrices(f"{LEFT[left]} ~ {right}", data, return_type="dataframe")
    if any(term in right for term in STATEFUL):  # ours learn only from the rows used
        y, x = patsy.dmatrices(
            f"{LEFT[left]} ~ {right}", data.loc[y.index], return_type="dataframe"
        )
    assert res.model.exog_names == x.columns.tolist(), right
    assert res.resid.index.equals(x.index), right
    close(res.model.exog, x)
    close(res.model.endog, y)
    # With factors fixed, the columns may be moved or recoded, but must span the same space.
    own = sg.sr(f"{left} ~ {right}", data, ncomp=0).model.exog
    for a, b in (own, x.to_numpy()), (x.to_numpy(), own):
        a, b = (each / np.abs(each).max(axis=0).clip(1e-300) for each in (a, b))
        close(a @ np.linalg.lstsq(a, b)[0], b, 1e-6)
    if "mean()" not in right.replace("rolling(2).mean()", ""):
        fitted = res.update(ncomp=1)
        close(fitted.predict(data).loc[x.index], x.to_numpy() @ fitted.params.to_numpy())
    return True


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:bs.. met a value outside")
@pytest.mark.parametrize("batch", range(6))
def test_generated_formulas(batch):
    assert np.mean([compared(50 * batch + i) for i in range(50)]) > 0.7
