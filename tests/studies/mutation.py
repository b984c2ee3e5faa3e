"""Make small changes to the inference, one at a time, and see whether a test notices each.

``python -m tests.studies.mutation named`` makes changes that matter to the defaults;
``python -m tests.studies.mutation 100 --seed 1`` a random sample of changes to one operator,
constant or function. The manual's own printed output does not count as a test.
"""

import argparse
import ast
import copy
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import ROOT, SHARED

FOLDERS = ["inference"]
TESTS = [  # the likeliest to fail come first
    ["tests/inference", "tests/results", "tests/data/test_spectrum.py", "tests/methods"],
    ["tests/crossval", "tests/test_contract.py", "tests/data/test_inputs.py", "tests/reports"],
]
NAMED = {
    "no optimism": ("measured * optimism(", "measured + 0 * optimism("),
    "the wide penalty tripled": (
        "+ penalty * df * quality.scale",
        "+ 3 * penalty * df * quality.scale",
    ),
    "all of the distance from ridge": (
        "np.minimum(ratio(measured, ridge.variance), 1.0)",
        "1.0 + 0 * measured",
    ),
    "no Satterthwaite df": ("np.where(df > 0, np.maximum(df, 1.0), np.inf)", "df + np.inf"),
    "the F test has all the level": ("pvalue=pvalue / share", "pvalue=pvalue"),
    "so has the likelihood ratio": ("verdict.pvalue / (1 - share)", "verdict.pvalue"),
    "scores cost no likelihood": (
        "np.repeat([r, df - k], [k, r])",
        "np.repeat([0, df - k], [k, r])",
    ),
    "half the kurtosis": ("1 + excess * n *", "1 + excess * n / 2 *"),
    "a plain mean of the responses": ("if self.noise.pooled or np.count", "if True or np.count"),
    "the test always stands": ("CLEARLY_WORSE = 0.05", "CLEARLY_WORSE = 50"),
    "a region's values ignored": ("np.sum(exog[:, held] * values, axis=1)", "0"),
    "folds hold the whole fit's terms": ("self.coef - np.array([", "self.coef - 0 * np.array(["),
    "held terms leave the intercept": ("[-means @ shift, shift]", "[0 * means @ shift, shift]"),
    "two estimates cost nothing": ("np.sqrt(1 + size / 2)", "np.sqrt(1 + 0 * size)"),
    "wild estimates are heeded": ("WILD = 3.0", "WILD = 3e9"),
    "a tapered window": (
        "[(2.0, replace(self, length=2 * self.length)), (-1.0, self)]",
        "[(1.0, self)]",
    ),
    "no df lost to an estimated P": ("if not self.extra_variance or", "if True or"),
    "no Huynh-Feldt": (
        "(df * np.sum((unit.T @ unit) ** 2) - r**2) / max(df - 1, 1)",
        "np.sum((unit.T @ unit) ** 2)",
    ),
    "nothing between penalties": ("np.sqrt(within + between)", "np.sqrt(within)"),
    "df_t = df_resid": (
        "df_t = ratio(df_resid**2, ols.df_resid + squares(q**2))",
        "df_t = df_resid",
    ),
}
OPERATORS = {
    **{ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult, ast.And: ast.Or},
    **{ast.Or: ast.And, ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt},
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq},
}
FUNCTIONS = {"min": "max", "minimum": "maximum", "argmin": "argmax", "any": "all", "sum": "mean"}
FUNCTIONS |= {b: a for a, b in FUNCTIONS.items()}


def sources():
    return sorted(path for name in FOLDERS for path in (ROOT / "sigmodels" / name).rglob("*.py"))


def changed(node):
    """Return a node with one small change, or None if it has none to make."""
    node = copy.copy(node)
    if type(getattr(node, "op", None)) in OPERATORS:
        node.op = OPERATORS[type(node.op)]()
    elif isinstance(node, ast.Compare) and type(node.ops[0]) in OPERATORS:
        node.ops = [OPERATORS[type(node.ops[0])](), *node.ops[1:]]
    elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
        node.value += 1
    elif isinstance(node, ast.Attribute) and node.attr in FUNCTIONS:
        node.attr = FUNCTIONS[node.attr]
    elif isinstance(node, ast.Name) and node.id in ("min", "max"):
        node.id = FUNCTIONS[node.id]
    else:
        return None
    return node


def sampled(count, seed):
    trees = {path: ast.parse(path.read_text()) for path in sources()}
    sites = [
        (path, node) for path, tree in trees.items() for node in ast.walk(tree) if changed(node)
    ]
    for path, node in random.Random(seed).sample(sites, count):
        label = f"{path.name}:{node.lineno}: {ast.unparse(node)} to {ast.unparse(changed(node))}"
        before = dict(vars(node))
        vars(node).update(vars(changed(node)))
        yield label, path, ast.unparse(trees[path])
        vars(node).update(before)


def named():
    for label, (before, after) in NAMED.items():
        (path,) = [
            path for path in (ROOT / "sigmodels").rglob("*.py") if before in path.read_text()
        ]
        yield label, path, path.read_text().replace(before, after)


def noticed(mutant):
    label, path, text = mutant
    with tempfile.TemporaryDirectory() as folder:
        own = Path(folder) / "copy"
        shutil.copytree(ROOT, own, ignore=shutil.ignore_patterns(".*"))
        (Path(folder) / "shared").symlink_to(SHARED.resolve())
        (own / path.relative_to(ROOT)).write_text(text)
        for tests in TESTS:
            command = [sys.executable, "-m", "pytest", "-xq", *tests]
            environment = {**os.environ, "PYTHONPATH": str(own), "OPENBLAS_NUM_THREADS": "1"}
            try:
                run = subprocess.run(
                    command, cwd=own, env=environment, capture_output=True, text=True, timeout=300
                )
            except subprocess.TimeoutExpired:
                failed = ["a test that did not end"]
                break
            if failed := re.findall(r"^(?:FAILED|ERROR) (\S+)", run.stdout, re.MULTILINE):
                break
    print(label, f"NOTICED by {failed[0]}" if failed else "SURVIVED", flush=True)
    return bool(failed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    mutants = list(named() if args.count == "named" else sampled(int(args.count), args.seed))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        control = "no change", sources()[0], sources()[0].read_text()
        spurious, *found = pool.map(noticed, [control, *mutants])
    assert not spurious, "the tests fail with no change made"
    print(f"{sum(found)} of {len(found)} were noticed")
