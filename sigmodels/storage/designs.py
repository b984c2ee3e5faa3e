"""A design as the plain data of format 2, and back."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from sigmodels.formula import stateful
from sigmodels.formula.blocks import Block, Plain, Product
from sigmodels.formula.design import Design
from sigmodels.formula.expression import Expression
from sigmodels.formula.reach import reach_of
from sigmodels.formula.variable import Variable
from sigmodels.formula.views import Spectrum
from sigmodels.steps.imputation import Imputer

Document = dict[str, Any]

# What each known transform must have learned. A spline's constraints are "none" if it has none.
_LEARNED: dict[type, set[str]] = {
    stateful.Standardize: {"count", "mean", "sum_of_squares"},
    stateful.Center: {"count", "mean"},
    Spectrum: {"views"},
    stateful.BS: {"knots", "degree"},
    stateful.CR: {"knots", "constraints"},
    stateful.CC: {"knots", "constraints"},
    stateful.TE: {"constraints"},
}


def written(design: Design) -> Document:
    """Describe a design. Its constants are left as they are, whatever they are."""
    return {
        "formula": design.formula,
        "intercept": design.intercept,
        "responses": [_written_term(block) for block in design.responses],
        "fixed": [_written_term(block) for block in design.fixed],
        "predictors": [_written_term(block) for block in design.predictors],
        "offsets": [_written_term(block) for block in design.offsets],
        "imputer": "none" if design.imputer is None else _written_imputer(design.imputer),
        "imputed": design.imputed.tolist(),
        "ranges": {name: list(columns) for name, columns in design.ranges.items()},
        "frames": [{"name": k, "columns": v} for k, v in design.array_columns.items()],
    }


def read(document: Document, functions: Mapping[str, Any]) -> Design:
    """Build a design, whose code has yet to be vetted."""
    responses, fixed, predictors, offsets = (
        [_read_term(term, functions) for term in document[side]]
        for side in ("responses", "fixed", "predictors", "offsets")
    )
    frames = {frame["name"]: frame["columns"] for frame in document["frames"]}
    imputer = None if document["imputer"] == "none" else Imputer(**document["imputer"])
    imputed, width = document["imputed"], sum(len(b.labels) for b in (*fixed, *predictors))
    if len(imputed) != (0 if imputer is None else len(imputer.centre)) or max(
        imputed, default=-1
    ) >= width + len(fixed):
        raise ValueError("its imputer does not match its terms")
    return Design(
        document["formula"],
        responses,
        fixed,
        predictors,
        document["intercept"],
        frames,
        document["ranges"],
        offsets,
        imputer,
        np.array(imputed, np.intp),
    )


def check_expression(expression: Expression) -> None:
    """Refuse an expression whose transforms have not learned what they need."""
    classes = expression.program.classes
    if len(classes) != len(expression.learned) and expression.reach != "all":
        raise ValueError(f"{expression.name} does not have the state of each of its transforms")
    for kind, state in zip(classes, expression.learned):
        needed = next((keys for base, keys in _LEARNED.items() if issubclass(kind, base)), None)
        numbers = (
            np.isfinite(np.asarray(v, dtype=float)).all()
            for v in state.values()
            if not (isinstance(v, str) and v == "none")
        )
        if needed is not None and not (state.keys() == needed and all(numbers)):
            raise ValueError(f"the state of {expression.name} should be numbers: {sorted(needed)}")


def _written_term(block: Block) -> Document:
    # Labels are left out where they follow from the rest, as a wide model's mostly do.
    if isinstance(block, Plain):
        return {
            "columns": block.names,
            "labels": "same" if block.labels == block.names else block.labels,
        }
    return {
        "variables": [
            {
                "source": _written_source(v.source),
                "levels": "numeric" if v.levels is None else v.levels,
                "shape": list(v.shape),
            }
            for v in block.variables
        ],
        "contrasts": [
            ["none" if each is None else each for each in coding] for coding in block.codings
        ],
        "labels": "same" if block.labels == block.variables[0].labels else block.labels,
    }


def _written_source(source: str | Expression) -> str | Document:
    if isinstance(source, str):
        return source
    return {
        "code": source.code,
        "name": source.name,
        "inputs": {
            key: {"column": v, "read_as": source.numeric.get(key, "given")}
            if isinstance(v, str)
            else {"block": v}
            for key, v in source.inputs.items()
        },
        "constants": dict(source.context),
        "learned": source.learned,
        "block_labels": source.block_labels,
        "reach": source.reach,
        "imputers": {key: _written_imputer(each) for key, each in source.imputers.items()},
    }


def _written_imputer(imputer: Imputer) -> Document:
    return {each.name: getattr(imputer, each.name) for each in fields(imputer)}


def _read_term(term: Document, functions: Mapping[str, Any]) -> Block:
    labels: Any = None if isinstance(term["labels"], str) else term["labels"]
    if "columns" in term:
        if not term["columns"] or len(term["columns"]) != len(labels or term["columns"]):
            raise ValueError("a run of columns does not match its labels")
        return Plain(term["columns"], labels or term["columns"])
    variables = [
        Variable(
            _read_source(each["source"], functions),
            None if isinstance(each["levels"], str) else each["levels"],
            tuple(each["shape"]),
        )
        for each in term["variables"]
    ]
    codings = [[None if isinstance(c, str) else c for c in coding] for coding in term["contrasts"]]
    widths = [math.prod(_width(*pair) for pair in zip(variables, c, strict=True)) for c in codings]
    if labels is None and sum(widths) < 2**27:
        labels = variables[0].labels
    if sum(widths) != len(labels):
        raise ValueError("a term does not match its labels")
    return Product(variables, codings, labels)


def _width(variable: Variable, contrast: Any) -> int:
    if variable.levels is None and contrast is None:
        return variable.width
    if variable.levels is None or np.shape(contrast)[:-1] != (variable.width,):
        raise ValueError(f"the contrasts of {variable.name} do not match its levels")
    if not np.isfinite(contrast).all():
        raise ValueError(f"the contrasts of {variable.name} are not finite")
    return int(contrast.shape[1])


def _read_source(source: str | Document, functions: Mapping[str, Any]) -> str | Expression:
    if isinstance(source, str):
        return source
    inputs = source["inputs"].items()
    expression = Expression(
        code=source["code"],
        name=source["name"],
        inputs={key: v.get("column", v.get("block")) for key, v in inputs},
        context={**source["constants"], **functions},
        numeric={key: v["read_as"] for key, v in inputs if v.get("read_as", "given") != "given"},
        learned=source["learned"],
        block_labels=source["block_labels"],
        reach=source["reach"],
        imputers={key: Imputer(**each) for key, each in source["imputers"].items()},
    )
    reach = reach_of(expression.tree, expression.context)  # format 1 had it only from a trial
    return replace(expression, reach=reach) if reach in ("neighbours", "all") else expression
