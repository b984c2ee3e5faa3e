"""Every public name is in the API reference, and every public function has an example that runs."""

import doctest
import inspect
import re

import matplotlib as mpl
import matplotlib.pyplot as plt
import pandas as pd
import pytest

import sigmodels as sg
from sigmodels.reports.region import Region
from sigmodels.reports.text import Report
from sigmodels.results.prediction import Prediction
from sigmodels.results.validation import ClassesValidation, Validation
from sigmodels.sklearn import SignificanceClassifier, SignificanceRegressor
from tests.support import ROOT

EXPORTED = {name: getattr(owner, name) for owner in (sg, sg.datasets) for name in owner.__all__}
ESTIMATORS = [SignificanceRegressor, SignificanceClassifier]
CLASSES = [*filter(inspect.isclass, EXPORTED.values()), *ESTIMATORS]
CLASSES += [Prediction, Region, Report, Validation, ClassesValidation]
FUNCTIONS = {
    function
    for values in (EXPORTED.items(), *map(inspect.getmembers, CLASSES))
    for name, value in values
    if inspect.isfunction(function := value) and name[0] != "_"
    if function.__module__.startswith("sigmodels")
} - {sg.ClassResults.get_prediction}  # which only refuses
DOCUMENTED = {each.__qualname__: each for each in (*FUNCTIONS, *ESTIMATORS)}
PAGES = {
    page.stem: page.read_text(encoding="utf-8")
    for page in (ROOT / "vignettes" / "reference").glob("*.md")
}


@pytest.mark.parametrize("name", sorted(DOCUMENTED))
def test_the_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, {}, name, None, 0)
    assert example.examples, "it needs a section Examples"
    monkeypatch.chdir(tmp_path)
    mpl.use("Agg")
    with pd.option_context("display.width", 100, "display.max_columns", 20):
        outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    plt.close("all")
    assert not outcome.failed


def test_every_public_name_is_in_the_reference():
    listed = re.findall(r"auto(?:function|class):: (?:\w+\.)*(\w+)", "".join(PAGES.values()))
    names = {*EXPORTED, *(kind.__name__ for kind in CLASSES)} - {"__version__", "datasets"}
    assert names <= set(listed)


def test_every_member_of_a_result_is_in_its_table():
    members = {name for name in dir(sg.Results) if name[0] != "_"} - {"of"}
    assert set(re.findall(r"Results\.(\w+)`", PAGES["results"])) == members
