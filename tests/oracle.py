"""The paper's definitions in plain dense algebra, sharing nothing with the package."""

from types import SimpleNamespace

import numpy as np
from scipy import linalg, stats


def whiten(x, y, p=None):
    """Multiply by the symmetric P^(-1/2), then project out the whitened constant."""
    values, vectors = np.linalg.eigh(np.eye(len(x)) if p is None else p)
    root = vectors / np.sqrt(values) @ vectors.T
    one = root.sum(axis=1, keepdims=True)
    off = np.eye(len(x)) - one @ one.T / (one.T @ one)
    return off @ root @ x, off @ root @ y


def significance_regression(x, y, k, p=None, variance=None):
    """Maximise tau, literally, k times on the stacked problem of section 4.2."""
    (n, m), r = x.shape, y.shape[1]
    x, y = whiten(x, y, p)
    x, y = np.kron(np.eye(r), x), y.ravel(order="F")
    a = x.T @ x
    unbiased = np.linalg.solve(a, x.T @ y)
    df = r * (n - 1 - m)
    s2 = variance or np.sum((y - x @ unbiased) ** 2) / df
    w, taus, pvalues = np.zeros((m * r, 0)), [], []
    for i in range(k):
        free = linalg.null_space(w.T) if i else np.eye(m * r)
        effect = free.T @ unbiased
        values, vectors = linalg.eigh(
            np.outer(effect, effect), s2 * free.T @ np.linalg.inv(a) @ free
        )
        w = np.column_stack([w, free @ vectors[:, -1] / np.linalg.norm(vectors[:, -1])])
        n_p = m * r - i
        taus.append(values[-1])
        pvalues.append(
            stats.chi2.sf(values[-1], n_p) if variance else stats.f.sf(values[-1] / n_p, n_p, df)
        )
    inverse = w @ np.linalg.inv(w.T @ a @ w) @ w.T
    return SimpleNamespace(
        coef=(inverse @ x.T @ y).reshape(r, m).T,
        tau=taus,
        pvalue=pvalues,
        cov=s2 * inverse,
        bse=np.sqrt(s2 * np.diag(inverse)).reshape(r, m).T,
        s2=s2,
        df=df,
    )


def jacobian(function, y, step=1e-5):
    """Differentiate by central differences, with y stacked by columns."""
    steps = step * np.eye(y.size).reshape(y.size, *y.shape[::-1]).swapaxes(1, 2)
    return np.column_stack(
        [np.ravel(function(y + d) - function(y - d), order="F") for d in steps]
    ) / (2 * step)


def envelope_loglik(x, y, basis):
    """Return the joint normal log likelihood, from the fitted covariance of X and Y."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    basis = linalg.orth(basis)
    inside, outside = x @ basis, x @ linalg.null_space(basis.T)
    resid = y - inside @ np.linalg.lstsq(inside, y, rcond=None)[0]
    n = len(x)
    log_det = sum(
        np.sum(np.log(linalg.svdvals(a) ** 2 / n)) for a in (inside, outside, resid) if a.size
    )
    return -n / 2 * (log_det + (x.shape[1] + y.shape[1]) * (1 + np.log(2 * np.pi)))
