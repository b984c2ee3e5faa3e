"""Make small changes to the numerical code, one at a time, and see whether a test notices each.

``python -m tests.studies.mutation named`` makes changes that matter to the defaults;
``python -m tests.studies.mutation 100 --seed 1`` a random sample of changes to one operator,
constant or function. Stored output, in the manual, the docstrings or a release's files, does not
count as a test. It needs ``coverage``, to find the tests that run each line. Those are tried for a
minute at most, so a change that only a later test would notice counts as missed.
"""

import argparse
import ast
import copy
import importlib
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from importlib.machinery import SourceFileLoader
from pathlib import Path

import coverage
import pytest

ROOT = Path(__file__).resolve().parents[2]  # the package must not be imported before it is changed
FOLDERS = "linalg", "path", "crossval", "inference", "steps", "model", "families", "methods"
NUMERICAL = [f"{folder}/**/*" for folder in FOLDERS]
NUMERICAL += ["data/replicates", "data/blunders", "data/filling", "data/screening", "data/tuned"]
NUMERICAL += ["formula/spectra", "formula/views", "results/forecast", "results/recalibration"]
NUMERICAL += ["results/reference_rows"]
SNAPSHOTS = ["test_manual", "test_reference", "test_layers", "storage/test_releases"]
SLOW_IMPORTS = [
    "statsmodels.api",
    "statsmodels.formula.api",
    "scipy.signal",
    "sklearn.linear_model",
]
SLOW_IMPORTS += ["matplotlib.pyplot", "dask.dataframe", "sklearn.utils.estimator_checks"]
SECONDS = 60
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
    "so has the likelihood ratio": ("outcome.pvalue / (1 - share)", "outcome.pvalue"),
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
    paths = (path for each in NUMERICAL for path in (ROOT / "sigmodels").glob(f"{each}.py"))
    return sorted(path for path in paths if path.name != "threads.py")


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
        yield label, path, node.lineno, ast.unparse(trees[path])
        vars(node).update(before)


def named():
    for label, (before, after) in NAMED.items():
        (path,) = [
            path for path in (ROOT / "sigmodels").rglob("*.py") if before in path.read_text()
        ]
        text = path.read_text()
        yield label, path, text[: text.index(before)].count("\n") + 1, text.replace(before, after)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """As a plugin, write down the lines that each test runs, and how long it takes."""
    tracer = coverage.Coverage(data_file=None, include=[f"{ROOT}/sigmodels/*"])
    tracer.start()
    start = time.perf_counter()
    try:
        return (yield)
    finally:
        tracer.stop()
        seconds, data = time.perf_counter() - start, tracer.get_data()
        lines = {path: data.lines(path) for path in data.measured_files()}
        with Path(os.environ["TRACES"], str(os.getpid())).open("a") as file:
            print(json.dumps([item.nodeid, seconds, lines]), file=file)


def traced(folder):
    """Return the tests that run each line of each file, with None for any line; and their times."""
    if not any(folder.iterdir()):
        ignored = [f"--ignore=tests/{name}.py" for name in SNAPSHOTS]
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-n",
            "auto",
            "-p",
            __spec__.name,
            *ignored,
        ]
        subprocess.run(command, cwd=ROOT, env=os.environ | {"TRACES": str(folder)}, check=False)
    tests, seconds = defaultdict(list), {}
    for text in (text for path in folder.iterdir() for text in path.read_text().splitlines()):
        name, seconds[name], lines = json.loads(text)
        for path, numbers in lines.items():
            for number in [None, *numbers] if numbers else ():
                tests[path, number].append(name)
    return tests, seconds


def in_order(names, seconds):
    """Take the quickest case of each test function, then the next of each, and so on."""
    turns, count = {}, defaultdict(int)
    for name in sorted(names, key=seconds.get):
        turns[name] = count[function := name.partition("[")[0]]
        count[function] += 1
    return sorted(names, key=lambda name: (1 + turns[name]) * (seconds[name] + 0.02))


class Trial:
    """A plugin that runs some tests in order, until one fails or the time is up."""

    def __init__(self, names):
        self.places, self.failed, self.start = {name: i for i, name in enumerate(names)}, None, 0

    def pytest_collection_modifyitems(self, items):
        chosen = (item for item in items if item.nodeid in self.places)
        items[:], self.start = sorted(chosen, key=lambda i: self.places[i.nodeid]), time.time()

    def pytest_runtest_logreport(self, report):
        if not report.failed and time.time() > self.start + SECONDS:
            pytest.exit("the time is up", 0)


def tried(path, text, names):
    """In a process of its own, import the changed text in place of the file's, and test it."""
    plain = SourceFileLoader.get_code
    SourceFileLoader.get_code = lambda loader, name: (
        compile(text, str(path), "exec") if loader.path == str(path) else plain(loader, name)
    )
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(1, 2)
    files = sorted({name.partition("::")[0] for name in names})
    os._exit(pytest.main(["-xq", "--tb=no", "-p", "no:cacheprovider", *files], [Trial(names)]))


def run(mutants, tests, seconds):
    """Yield each label, and whether a test failed or did not end."""
    waiting, running = list(mutants), {}
    while waiting or running:
        if waiting and len(running) < os.cpu_count():
            label, path, line, text = waiting.pop(0)
            names = in_order(tests[str(path), line] or tests[str(path), None], seconds)
            process = multiprocessing.get_context("fork").Process(
                None, tried, args=(path, text, names)
            )
            process.start()
            running[process] = label, time.time() + SECONDS + 45
        time.sleep(0.05)
        for process, (label, deadline) in list(running.items()):
            if time.time() > deadline:
                process.kill()
            if not process.is_alive():
                del running[process]
                yield label, process.exitcode not in (0, pytest.ExitCode.NO_TESTS_COLLECTED)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--traces", help="a folder in which to keep the traces, for another run")
    args = parser.parse_args()
    os.environ.update(OPENBLAS_NUM_THREADS="1", MPLBACKEND="Agg")
    (folder := Path(args.traces or tempfile.mkdtemp())).mkdir(exist_ok=True)
    tests, seconds = traced(folder)
    for module in SLOW_IMPORTS:
        importlib.import_module(module)
    mutants = list(named() if args.count == "named" else sampled(int(args.count), args.seed))
    control = "no change", (path := ROOT / "sigmodels/linalg/rows.py"), None, path.read_text()
    found = []
    for label, noticed in run([control, *mutants], tests, seconds):
        assert not (noticed and label == "no change"), "the tests fail with no change made"
        found += [noticed] * (label != "no change")
        print("NOTICED" if noticed else "SURVIVED", label, flush=True)
    print(f"{sum(found)} of {len(found)} were noticed")
