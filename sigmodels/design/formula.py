"""From a formula to its terms.

The language is patsy's, plus several responses, ``.``, ``...`` and backticks. Plain columns
never reach patsy, which takes a millisecond a term and overflows the stack at 500.
"""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy

from sigmodels.design import spectra
from sigmodels.design.cells import quoted
from sigmodels.design.expression import Expression, context_of, free_names
from sigmodels.design.syntax import (
    Group,
    Token,
    between,
    split,
    stripped,
    text_of,
    tokenize,
    unquoted,
)
from sigmodels.design.table import Table

Factor = str | Expression
Term = Factor | tuple[Factor, ...]  # a tuple is an interaction

_PLACEHOLDER = re.compile(r"\b_column\d+_\b")


@dataclass(frozen=True)
class Formula:
    """The terms on each side of a formula, and the columns that only ``.`` brought in."""

    text: str
    responses: list[Term]
    terms: list[Term]
    intercept: bool
    unnamed: Collection[str]


def factors_of(term: Term) -> tuple[Factor, ...]:
    """Return the factors multiplied in a term."""
    return term if isinstance(term, tuple) else (term,)


def columns_of(terms: list[Term]) -> Iterator[str]:
    """Yield the name of each column that some terms read."""
    for term in terms:
        for factor in factors_of(term):
            yield from [factor] if isinstance(factor, str) else factor.columns


def parse(
    text: str,
    table: Table,
    caller: Mapping[str, Any],
    reserved: Collection[str] = (),
    one_sided: bool = False,
) -> Formula:
    """Read a formula. ``.`` leaves out the responses and the ``reserved`` columns."""
    if not isinstance(text, str):
        raise TypeError(
            f'formula must be a string such as "y ~ x1 + x2", not {type(text).__name__}'
        )
    sides = [tokens for _, tokens in split(tokenize(text), ("~",))]
    if len(sides) != 2 or bool(stripped(sides[0])) == one_sided or not stripped(sides[1]):
        example = '"~ z"' if one_sided else '"y ~ x1 + x2"'
        raise ValueError(f"{text!r} is not a formula of the form {example}")
    reader = _Reader(table, caller)
    responses = [] if one_sided else reader.responses(sides[0])
    reader.dot = table.labels.copy()
    for name in (*columns_of(responses), *reserved):
        reader.dot.pop(name, None)
    terms, intercept = reader.terms(sides[1])
    for response in responses:
        if response in terms:
            name = quoted(response) if isinstance(response, str) else "a response"
            raise ValueError(f"{name} is on both sides of the formula; take it out with - {name}")
    unnamed = reader.dot if "." in sides[1] else {}
    for token in sides[1] if unnamed else ():
        unnamed.pop((unquoted(token) or token) if isinstance(token, str) else "", None)
    return Formula(text, responses, terms, intercept, unnamed)


class _Reader:
    """Resolves tokens against a table, replacing columns by placeholders in what patsy sees."""

    def __init__(self, table: Table, caller: Mapping[str, Any]) -> None:
        self.table, self.caller = table, caller
        self.dot: dict[str, Any] = table.labels
        self._keys: dict[str | tuple[str, ...], str] = {}
        self._inputs: dict[str, tuple[str | list[str], str]] = {}
        self._interactions: dict[frozenset[Factor], Term] = {}
        self._expressions: dict[str, Expression] = {}

    def responses(self, tokens: list[Token]) -> list[Term]:
        match stripped(tokens):
            case ["cbind", Group() as group]:
                tokens = ["+" if token == "," else token for token in group.tokens]
        if "." in tokens:
            raise ValueError(
                "the left of the formula must name the responses; . stands on the right"
            )
        responses, _ = self.terms(tokens)
        if not responses or any(isinstance(term, tuple) for term in responses):
            raise ValueError("the left of the formula must list responses, as in y1 + y2 ~ x")
        return responses

    def terms(self, tokens: list[Token]) -> tuple[list[Term], bool]:
        terms: dict[Term, Any] = {}
        intercept = True
        for sign, names, rest in self._summands(tokens, strict=True):
            if stripped(rest) in (["0"], ["1"]):
                intercept = (stripped(rest) == ["1"]) != (sign == "-")
                continue
            found: Any = self._by_patsy(rest) if rest else names
            if sign == "-":
                for term in found:
                    terms.pop(term, None)
            else:
                terms.update(found if isinstance(found, dict) else dict.fromkeys(found))
        return list(terms), intercept

    def _summands(
        self, tokens: list[Token], strict: bool
    ) -> Iterator[tuple[str, Collection[str], list[Token]]]:
        """Yield each summand's sign, then either the columns that it names or its tokens."""
        parts = split(tokens, ("+", "-"))
        for i, (sign, part) in enumerate(parts):
            words = stripped(part)
            if words == ["..."]:
                ends = [
                    self._end(parts[j][1] if 0 <= j < len(parts) else []) for j in (i - 1, i + 1)
                ]
                self.table.require(ends)
                yield sign, between(ends[0], ends[1], self.table.labels), []
            elif words == ["."]:
                yield sign, self.dot, []
            elif (
                len(words) == 1
                and (
                    name := self._column(
                        words[0],
                        strict or ["..."] in [stripped(p) for _, p in parts[max(i - 1, 0) : i + 2]],
                    )
                )
                is not None
            ):
                yield sign, [name], []
            elif words or not strict:
                yield sign, [], part
            elif i:
                raise ValueError(f"the formula lacks a term after {sign}")

    def _end(self, tokens: list[Token]) -> str:
        match stripped(tokens):
            case [str(word)] if word not in (".", "..."):
                return unquoted(word) or word
        raise ValueError("... must stand between two column names, as in x1 + ... + x10")

    def _column(self, token: Token, numbers_too: bool = False) -> str | None:
        """Return the column that a token names, if any."""
        if not isinstance(token, str):
            return None
        name = unquoted(token)
        if name is not None:
            self.table.require([name])
            return name
        if token[0].isdigit() and (token in ("0", "1") or not numbers_too) and _is_number(token):
            return None
        value = None if token in self.table else self.caller.get(token)
        if isinstance(value, np.ndarray | pd.Series | pd.DataFrame) and np.shape(value)[:1] == (
            len(self.table),
        ):
            self.table.adopt(token, value)
        return token if token in self.table and (token[0].isalnum() or token[0] == "_") else None

    def _by_patsy(self, tokens: list[Token]) -> list[Term]:
        text = text_of(tokens).strip()
        if all(isinstance(t, str) and re.fullmatch(r"[\w. ]+", t) for t in tokens):
            if text in self.table:
                return [text]  # a name with spaces, which needs no backticks if it stands alone
            self.table.require([text])
        try:
            described = patsy.ModelDesc.from_formula("0 + " + self._code(tokens, "formula"))
        except patsy.PatsyError as error:
            raise ValueError(f"cannot read {text!r} in the formula: {error.message}") from None
        products = [[self._factor(f.code) for f in term.factors] for term in described.rhs_termlist]
        return [
            self._interactions.setdefault(frozenset(factors), tuple(factors))
            if factors[1:]
            else factors[0]
            for factors in products
            if factors
        ]

    def _code(self, tokens: list[Token], mode: str) -> str:
        """Rewrite tokens for patsy. The mode is "formula", "python" or, in ``snv()``, "spectra"."""
        out = []
        for i, token in enumerate(tokens):
            after = next((t for t in tokens[i + 1 : i + 3] if t != " "), None)
            if isinstance(token, Group):
                inner = "python" if mode == "formula" and token.function else mode
                inner = "spectra" if token.function in spectra.TRANSFORMS else inner
                arguments = [
                    self._sum(part, inner, token) for _, part in split(token.tokens, (",",))
                ]
                out.append(token.around(",".join(arguments)))
            elif token == "^":
                if mode != "formula":
                    raise ValueError("inside a function, write a power as x**2, not x^2")
                out.append("**")
            elif token == "." and not (i and isinstance(tokens[i - 1], Group)):
                out.append(self._balanced(list(self.dot)))
            else:
                head, dot, method = token.partition(".")
                is_name = after != "=" and not (isinstance(after, Group) and after.function)
                if is_name and (name := self._column(token)) is not None:
                    out.append(self._key(name, token))
                elif method and head.isidentifier() and head != "np" and self._column(head):
                    out.append(self._key(head, head) + dot + method)
                else:
                    out.append(token)
        return "".join(out)

    def _sum(self, tokens: list[Token], mode: str, group: Group) -> str:
        summands = list(self._summands(tokens, strict=False))
        ranged = "..." in tokens or "." in tokens
        as_block = mode == "spectra" and (ranged or group.function in spectra.TRANSFORMS)
        if as_block and (ranged or len(summands) > 1) and not any(rest for _, _, rest in summands):
            dropped = {name for sign, names, _ in summands if sign == "-" for name in names}
            block = [name for _, names, _ in summands for name in names if name not in dropped]
            return self._key(block, text_of(tokens).strip())
        if not ranged:
            return self._code(tokens, mode)
        return "".join(
            sign + (self._code(rest, mode) if rest else self._balanced(list(names)))
            for sign, names, rest in summands
            if names or rest
        )

    def _balanced(self, names: list[str]) -> str:
        """Write a long sum as a shallow tree, which keeps patsy's recursion short."""
        if len(names) <= 1:
            if not names:
                raise ValueError("the data has no columns left for . to stand for")
            return self._key(names[0], quoted(names[0]))
        half = len(names) // 2
        return f"({self._balanced(names[:half])} + {self._balanced(names[half:])})"

    def _key(self, source: str | list[str], written: str) -> str:
        identity = source if isinstance(source, str) else tuple(source)
        key = self._keys.setdefault(identity, f"_column{len(self._keys)}_")
        self._inputs.setdefault(key, (source, written))
        return key

    def _factor(self, code: str) -> Factor:
        if code in self._inputs:
            return str(self._inputs[code][0])
        if code not in self._expressions:
            self._expressions[code] = self._expression(code)
        return self._expressions[code]

    def _expression(self, code: str) -> Expression:
        def spelt(**instead: str) -> str:
            return _PLACEHOLDER.sub(lambda m: instead.get(m[0]) or self._inputs[m[0]][1], code)

        try:
            names = free_names(code)
        except SyntaxError:
            raise ValueError(
                f"cannot read {spelt()!r} in the formula; put an unusual name in backticks"
            ) from None
        inputs = {key: self._inputs[key][0] for key in _PLACEHOLDER.findall(code)}
        context = context_of(names - inputs.keys(), self.caller, self.table)
        if not inputs:
            self.table.require([code] if code.isidentifier() else [])
            raise ValueError(f"{spelt()} in the formula reads no column of the data")
        blocks = [(key, block) for key, block in inputs.items() if not isinstance(block, str)]
        labels = [spelt(**{key: name}) for key, block in blocks for name in block]
        return Expression(code, spelt(), inputs, context, block_labels=labels * (len(blocks) == 1))


def _is_number(token: str) -> bool:
    try:
        return isinstance(ast.literal_eval(token), int | float)
    except (SyntaxError, ValueError):
        return False
