"""From a formula to its terms.

The language is patsy's, plus several responses, ``.``, ``...`` and backticks. What patsy and R
would read differently, or would silently ignore, is refused.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from sigmodels.formula.code import CodeReader, Summand
from sigmodels.formula.expression import Expression
from sigmodels.formula.syntax import Group, Token, is_number, split, stripped, text_of, tokenize
from sigmodels.linalg.arrays import refuse_if_huge
from sigmodels.tables.cells import quoted
from sigmodels.tables.table import Table

Factor = str | Expression


class Interaction(tuple[Factor, ...]):
    """Factors multiplied together. It is the same term whatever their order."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Interaction) and set(self) == set(other)

    def __hash__(self) -> int:
        return hash(frozenset(self))


Term = Factor | Interaction
Terms = dict[Term, Any]  # as an ordered set


@dataclass(frozen=True)
class Formula:
    """The terms on each side of a formula.

    Attributes
    ----------
    unnamed : collection of str
        The columns that only ``.`` can have brought in.
    fixed : set
        The terms inside ``fixed()``.
    ranges : dict
        For each range of terms, those of its columns that are not also written out.
    offsets : list of Expression
        The terms inside ``offset()``, whose coefficient is 1.
    trials : Expression or None
        Where the response is a share that was given as ``cbind(successes, failures)``, their sum.
    """

    text: str
    responses: list[Term]
    terms: list[Term]
    intercept: bool
    unnamed: Collection[str]
    fixed: set[Term]
    ranges: Mapping[str, Collection[str]]
    offsets: list[Expression]
    trials: Expression | None = None


def factors_of(term: Term) -> tuple[Factor, ...]:
    """Return the factors multiplied in a term."""
    return term if isinstance(term, tuple) else (term,)


def columns_of(terms: Collection[Term]) -> Iterator[str]:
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
            f'formula must be a string such as "y ~ x1 + x2", not {type(text).__name__}; for '
            'arrays, pass "y ~ X" and {"X": X, "y": y}'
        )
    sides = [tokens for _, tokens in split(tokenize(text), ("~",))]
    if len(sides) != 2 or bool(stripped(sides[0])) == one_sided or not stripped(sides[1]):
        example = '"~ z"' if one_sided else '"y ~ x1 + x2"'
        raise ValueError(f"{text!r} is not a formula of the form {example}")
    reader = CodeReader(table, caller)
    responses = {} if one_sided else _responses(reader, sides[0])
    reader.dot, reader.ranged, reader.ranges = table.labels.copy(), set(), {}
    for name in (*columns_of(responses), *reserved):
        reader.dot.pop(name, None)
    terms, intercept = _sum(reader, sides[1], whole=not one_sided)
    _refuse_leaks(responses, terms, reader.ranged)
    unnamed = reader.dot if reader.used_dot else {}
    for name in reader.named | reader.ranged if unnamed else ():
        unnamed.pop(name, None)
    if reader.fixed and reader.fixed.isdisjoint(terms):
        raise ValueError("fixed() takes whole terms of the right side, as in fixed(a + a:b)")
    ranges = {
        name: [column for column in columns if column not in reader.named]
        if reader.named
        else columns
        for name, columns in reader.ranges.items()
    }
    with_intercept = intercept is not False
    return Formula(
        text,
        list(responses),
        list(terms),
        with_intercept,
        unnamed,
        reader.fixed,
        ranges,
        reader.offsets,
    )


def as_shares(formula: Formula, table: Table, caller: Mapping[str, Any]) -> Formula | None:
    """Read ``cbind(successes, failures)`` as R's glm does; None if that is not the left side."""
    left = split(tokenize(formula.text), ("~",))[0][1]
    match stripped(left):
        case ["cbind", Group() as group] if len(parts := split(group.tokens, (",",))) == 2:
            good, bad = (f"({text_of(part)})" for _, part in parts)
            reader = CodeReader(table, caller)
            share, trials = (
                reader.expression(tokenize(code))
                for code in (f"I({good} / ({good} + {bad}))", f"I({good} + {bad})")
            )
            share = replace(share, name=text_of(left).strip())
            return replace(formula, responses=[share], trials=trials)
    return None


def _responses(reader: CodeReader, tokens: list[Token], listed: bool = True) -> Terms:
    """Read the left side. It is arithmetic, as in R, except that + lists responses."""
    match stripped(tokens):
        case [Group(function="", opener="(") as group]:
            return _responses(reader, group.tokens, False)
        case ["cbind", Group() as group]:
            parts = (_responses(reader, part, False) for _, part in split(group.tokens, (",",)))
            return {response: None for part in parts for response in part}
        case [str(word)] if (name := reader.column(word, word not in ("0", "1"))) is not None:
            return {name: None}
    summands = list(reader.summands(tokens))
    if any(summand.columns is not None for summand in summands):
        return _sum(reader, tokens)[0]
    text = text_of(tokens).strip()
    if text in reader.table:
        return {text: None}
    if ":" in tokens or not stripped(summands[-1].tokens):
        raise ValueError("the left of the formula must list responses, as in y1 + y2 ~ x")
    words = [(s.sign, text_of(s.tokens).strip()) for s in summands]
    signs = [sign for sign, word in words if word in reader.table or not is_number(word)]
    if listed and "+" in signs[1:]:
        if "-" in signs or len(signs) < len(words):
            raise ValueError(
                f"{text} could be one response or several; write I({text}) for one, or "
                "cbind(a, b) for several"
            )
        return {name: None for s in summands for name in _responses(reader, s.tokens)}
    return {reader.expression(_with_powers(tokens)): None}


def _with_powers(tokens: list[Token]) -> list[Token]:
    return [
        Group(t.function, t.opener, _with_powers(t.tokens))
        if isinstance(t, Group)
        else {"^": "**"}.get(t, t)
        for t in tokens
    ]


def _sum(reader: CodeReader, tokens: list[Token], whole: bool = False) -> tuple[Terms, bool | None]:
    """Return the terms of a sum, or of the ``whole`` right side, and any word on the intercept."""
    terms: Terms = {}
    intercept = None
    summands = list(reader.summands(tokens))
    for i, summand in enumerate(summands):
        words, minus = stripped(summand.tokens), summand.sign == "-"
        if summand.columns is not None:
            found: Any = summand.columns
            if words != ["."] and not minus:
                reader.ranges[" ".join(text_of(summand.tokens).split())] = found
        elif words in (["0"], ["1"]):
            _refuse_if_a_column(reader, summand, summands)
            intercept = (words == ["1"]) != minus
            continue
        elif whole and not minus and words[:-1] == ["offset"] and isinstance(words[1], Group):
            reader.offsets.append(reader.expression(words[1].tokens))
            continue
        elif not words and i:
            raise ValueError(f"the formula lacks a term after {summand.sign}")
        elif not words and summands[1:]:
            continue
        else:
            found, inner = _operand(reader, summand.tokens)
            if inner is False and i:
                raise _misplaced_intercept(summand.tokens)
            intercept = intercept if inner is None else inner != minus
        if minus:
            _take_out(reader, terms, found, text_of(summand.tokens).strip())
        else:
            terms.update(found if isinstance(found, dict) else dict.fromkeys(found))
    return terms, intercept


def _operand(reader: CodeReader, tokens: list[Token]) -> tuple[Terms, bool | None]:
    """Read what stands between two operators of lower precedence."""
    match stripped(tokens):
        case []:
            raise ValueError("the formula lacks a term beside an operator, or inside brackets")
        case ["."]:
            return dict.fromkeys(reader.all_others()), None
        case [Group(function="", opener="(") as group]:
            return _sum(reader, group.tokens)
        case ["fixed", Group(opener="(") as group]:
            if "," in group.tokens:
                raise ValueError("inside fixed(), join the terms with +, as in fixed(a + b)")
            reader.fixed.update(terms := _terms(reader, [Group("", "(", group.tokens)]))
            return terms, None
        case [str(word)] if (name := reader.column(word, word not in ("0", "1"))) is not None:
            return {name: None}, None
    for operators in (("*", "/"), (":",), ("**", "^")):
        (_, first), *others = split(tokens, operators)
        if others:
            terms = _terms(reader, first)
            for operator, operand in others:
                terms = _applied(reader, operator, terms, operand, text_of(tokens).strip())
            return terms, None
    text = text_of(tokens).strip()
    if "|" in tokens:
        raise ValueError(f"there are no random effects here; for a logical or, write I({text})")
    if text in ("0", "1"):
        raise _misplaced_intercept(tokens)
    if re.fullmatch(r"[\w. ]+", text):
        if text in reader.table:
            return {text: None}, None  # a name with spaces needs no backticks if it stands alone
        if not any(reader.column(text[:i]) for i, char in enumerate(text) if i and char == "."):
            reader.table.require([text])
    return {reader.expression(tokens): None}, None


def _terms(reader: CodeReader, tokens: list[Token]) -> Terms:
    terms, intercept = _operand(reader, tokens)
    if intercept is not None:
        raise _misplaced_intercept(tokens)
    return terms


def _applied(
    reader: CodeReader, operator: str, left: Terms, tokens: list[Token], text: str
) -> Terms:
    written = text_of(tokens).strip()
    if operator in ("**", "^"):
        if len(left) == 1 and written != "1":
            raise _dropped_power(text)
        if not (written.isdecimal() and int(written)):
            raise ValueError(f"in {text}, the order of the interactions must be 1, 2, 3, ...")
        terms, highest = dict(left), left
        for _ in range(1, min(int(written), len(left))):
            terms |= (highest := _crossed(left, highest, reader.table))
        return terms
    if is_number(written) and written not in reader.table:
        raise ValueError(f"in a formula {operator} joins terms; for arithmetic, write I({text})")
    right = _terms(reader, tokens)
    if len(left) == 1 and left.keys() == right.keys():
        raise _dropped_power(text)
    if operator == "/":  # the right is nested in all of the left together
        whole = _joined([factor for term in left for factor in factors_of(term)])
        return left | _crossed({whole: None} if left else {}, right, reader.table)
    return (left | right if operator == "*" else {}) | _crossed(left, right, reader.table)


def _crossed(left: Terms, right: Terms, table: Table) -> Terms:
    # Each term also takes about a kilobyte, which is 128 numbers, to describe.
    size = max(len(table), 128), len(left) * len(right)
    refuse_if_huge("the interactions", size, "cross fewer terms")
    return {_joined([*factors_of(a), *factors_of(b)]): None for a, b in product(left, right)}


def _joined(factors: list[Factor]) -> Term:
    distinct = Interaction(dict.fromkeys(factors))
    return distinct if distinct[1:] else distinct[0]


def _take_out(reader: CodeReader, terms: Terms, unwanted: Collection[Term], text: str) -> None:
    absent = [term for term in unwanted if term not in terms]
    for term in unwanted:
        terms.pop(term, None)
    if not absent or reader.left_out_of_dot(absent):
        return
    for expression, columns in _blocks(terms):
        if not set(columns).isdisjoint(absent):
            raise ValueError(
                f"{text} is inside {expression.name}, not a term of its own; take it out before "
                f"the transform, as in snv(. - {text}), or after it, with "
                f"without({expression.name}, {text})"
            )
    if len(absent) == len(unwanted):
        raise ValueError(
            f"{text} is not among the terms before it, so it cannot be taken out; for a "
            f"difference, write I(a - {text})"
        )


def _blocks(terms: Terms) -> Iterator[tuple[Expression, list[str]]]:
    for factor in (f for term in terms if type(term) is not str for f in factors_of(term)):
        if isinstance(factor, Expression):
            yield from ((factor, v) for v in factor.inputs.values() if isinstance(v, list))


def _refuse_leaks(responses: Terms, terms: Terms, ranged: set[str]) -> None:
    """Refuse a response among the predictors, or one that a range or a block has swept in."""
    swept = {name for _, columns in _blocks(terms) for name in columns}
    if not ranged.isdisjoint(columns_of(responses)):
        swept |= ranged & {f for term in terms for f in factors_of(term) if isinstance(f, str)}
    for response in responses:
        columns = list(columns_of([response]))
        if response in terms or swept.issuperset(columns):
            name = response.name if response in terms and isinstance(response, Expression) else ""
            name = name or quoted(columns[0])
            raise ValueError(f"{name} is on both sides of the formula; take it out with - {name}")


def _refuse_if_a_column(reader: CodeReader, summand: Summand, summands: list[Summand]) -> None:
    """Refuse a 0 or 1 that is as likely meant for the column of that name as for the intercept."""
    digit = text_of(summand.tokens).strip()
    if digit in reader.table:
        minus = summand.sign == "-"
        others = {text_of(s.tokens).strip() for s in summands if (s.sign == "-") == minus}
        if summand.sign + digit == "-0" or any(map(is_number, others - {digit})):
            raise ValueError(
                f"{digit} could be the intercept or the column {digit}; put the columns' names in "
                f"backticks, as in `{digit}`"
            )


def _misplaced_intercept(tokens: list[Token]) -> ValueError:
    return ValueError(
        f"{text_of(tokens).strip()} sets the intercept inside another term, which patsy and R read "
        "differently; begin the formula's right side with 0 + to have none"
    )


def _dropped_power(text: str) -> ValueError:
    return ValueError(
        f"in a formula {text} crosses a term with itself, which adds nothing; for a power, write "
        f"I({text.replace('^', '**').replace(':', '*')})"
    )
