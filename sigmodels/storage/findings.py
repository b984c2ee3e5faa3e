"""The tests that a model has made, as the plain data of a saved model, and back."""

from typing import Any

import numpy as np

from sigmodels.storage.designs import Document


def written(findings: dict[str, Any]) -> Document:
    """Describe them. Each is for one response, or for "all" together."""
    by_view: dict[int | None, dict[Any, Any]] = {}
    for (view, term), test in findings["terms"].copy().items():
        by_view.setdefault(view, {})[term] = test
    return {
        "history": findings.get("history", "none"),
        "overall": findings.get("overall", "not run"),
        "terms": [
            {"response": _named(view), "terms": list(each), "tests": np.array([*each.values()])}
            for view, each in by_view.items()
        ],
        "sets": [
            {
                "response": _named(view),
                "alpha": float(alpha),
                "members": [members.tolist() for members, _ in sets],
                "pvalues": np.array([pvalue for _, pvalue in sets], float),
            }
            for (view, alpha), sets in findings["sets"].copy().items()
        ],
        "departures": [{**each, "size": np.array(each["size"])} for each in findings["departures"]],
    }


def read(section: Document, lengths: dict[str, int]) -> dict[str, Any]:
    """Take them back, for a model whose arrays have these lengths."""
    departures = [{**each, "size": float(each["size"])} for each in section["departures"]]
    terms, sets = dict[Any, Any](), dict[Any, Any]()
    for each in section["terms"]:
        keys = [(_numbered(each["response"]), term) for term in each["terms"]]
        terms.update(zip(keys, each["tests"], strict=True))
    for each in section["sets"]:
        members = [np.array(columns, np.intp) for columns in each["members"]]
        if not all(len(columns) and columns.max() < lengths["p"] for columns in members):
            raise ValueError("a set does not match its predictors")
        key = _numbered(each["response"]), each["alpha"]
        sets[key] = list(zip(members, each["pvalues"], strict=True))
    overall = {} if isinstance(section["overall"], str) else {"overall": section["overall"]}
    found = {"terms": terms, "sets": sets, "departures": departures, **overall}
    if not isinstance(history := section["history"], str):
        found["history"] = history
        lengths_of_tail = set(map(len, history["tail"].values()))
        if len(history["labels"]) not in (0, len(history["since"])) or len(lengths_of_tail) > 1:
            raise ValueError("the ends of its series do not match")
    return found


def _named(view: int | None) -> int | str:
    return "all" if view is None else view


def _numbered(response: Any) -> int | None:
    return None if response == "all" else response
