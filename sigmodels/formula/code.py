"""From the tokens of a formula to columns, blocks of columns, and expressions over them."""

import ast
import re
import tokenize
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from sigmodels.formula import channels
from sigmodels.formula.expression import Expression
from sigmodels.formula.names import SPECTRAL, context_of, free_names
from sigmodels.formula.ranges import columns_from, strangers
from sigmodels.formula.syntax import Group, Token, is_number, split, stripped, text_of, unquoted
from sigmodels.tables import cells
from sigmodels.tables.cells import quoted
from sigmodels.tables.table import Table

_WORD = re.compile(r"\w")
_PLACEHOLDER = re.compile(r"\b_column\d+_\b")


class Summand(NamedTuple):
    """What stands between the signs of a sum. For a range or ``.``, also the columns meant."""

    sign: str
    tokens: list[Token]
    columns: Collection[str] | None = None


class CodeReader:
    """Resolves tokens against a table. In code, each column becomes a placeholder.

    Attributes
    ----------
    dot : dict or None
        The columns that ``.`` stands for, once the responses are known.
    used_dot : bool
        Whether ``.`` has been met.
    ranged, named : sets of str
        The columns met so far in a range, and those written out.
    ranges : dict
        The columns of each range of terms, by how it was written.
    fixed : set
        The terms met inside ``fixed()``.
    offsets : list of Expression
        The code met inside ``offset()``.
    """

    def __init__(self, table: Table, caller: Mapping[str, Any]) -> None:
        self.table, self._caller = table, caller
        self.dot: dict[str, Any] | None = None
        self.used_dot = False
        self.ranged: set[str] = set()
        self.named: set[str] = set()
        self.ranges: dict[str, Collection[str]] = {}
        self.fixed: set[Any] = set()
        self.offsets: list[Expression] = []
        self._keys: dict[str | tuple[str, ...], str] = {}
        self._inputs: dict[str, tuple[str | list[str], str]] = {}
        self._expressions: dict[str, Expression] = {}

    def summands(self, tokens: list[Token]) -> Iterator[Summand]:
        """Split a sum, keeping each range whole."""
        parts = [Summand(sign, part) for sign, part in split(tokens, ("+", "-"))]
        words = [stripped(part.tokens) for part in parts]
        i = 0
        while i < len(parts):
            (sign, written, _), columns = parts[i], None
            while words[i + 1 : i + 2] == [["..."]]:
                first, last = _end(words[i]), _end(words[i + 2] if parts[i + 2 :] else [])
                if {parts[i + 1].sign, parts[i + 2].sign} != {sign or "+"}:
                    raise ValueError(
                        f"the range from {first} to {last} mixes + and -; to take it out, "
                        f"write - ({quoted(first)} + ... + {quoted(last)})"
                    )
                columns = [*(columns or [])[:-1], *columns_from(first, last, self.table)]
                self.ranged.update(columns)
                written = [
                    *written,
                    *(t for p in parts[i + 1 : i + 3] for t in (p.sign, *p.tokens)),
                ]
                i += 2
            if "..." in words[i]:
                _end([])
            yield Summand(sign, written, self.all_others() if words[i] == ["."] else columns)
            i += 1

    def all_others(self) -> Collection[str]:
        """Return the columns that ``.`` stands for."""
        if self.dot is None:
            raise ValueError("the left of the formula must name the responses; . is for the right")
        if not self.dot:
            raise ValueError("the data has no columns left for . to stand for")
        self.used_dot = True
        return self.dot

    def column(self, token: Token, numbers_too: bool = False) -> str | None:
        """Return the column that a token names, if any. The caller's own array may be one."""
        if not isinstance(token, str):
            return None
        if (name := unquoted(token)) is not None:
            self.table.require([name])
        elif not _WORD.match(token) or (
            token[0].isdigit() and not numbers_too and is_number(token)
        ):
            return None
        elif (name := token) not in self.table:
            value: Any = self._caller.get(name)
            is_array = isinstance(value, np.ndarray | pd.Series | pd.DataFrame)
            if not (is_array and np.shape(value)[:1] == (len(self.table),)):
                return None
            self.table.adopt(name, value)
        self.named.add(name)
        return name

    def expression(self, tokens: list[Token]) -> Expression:
        """Read Python code."""
        code = self._code(tokens).strip()
        try:
            code = patsy.EvalFactor(code).code  # spaced as patsy names its terms
            if code not in self._expressions:
                self._expressions[code] = self._compiled(code)
        except (SyntaxError, patsy.PatsyError, tokenize.TokenError):
            raise ValueError(
                f"cannot read {self._spelt(code)!r} in the formula; put an odd name in backticks"
            ) from None
        return self._expressions[code]

    def _compiled(self, code: str) -> Expression:
        name, tree = self._spelt(code), ast.parse(code, mode="eval")
        inputs = {key: self._inputs[key][0] for key in _PLACEHOLDER.findall(code)}
        context = context_of(free_names(tree) - inputs.keys(), self._caller, self.table)
        if not inputs:
            self.table.require([code] if code.isidentifier() else [])
            raise ValueError(f"{name} in the formula reads no column of the data")
        if (bare := re.fullmatch(r"I\(+(_column\d+_)\)+", code)) and isinstance(
            inputs[bare[1]], list
        ):
            raise _bare_block(self._spelt(bare[1]))
        frames = self.table.array_columns
        named = {k: frames.get(v, v) if isinstance(v, str) else v for k, v in inputs.items()}
        if all(isinstance(source, str) for source in named.values()) and "without" not in code:
            return Expression(code, name, inputs, context)
        self._refuse_strangers(tree, inputs)
        kept, labels = channels.follow(tree, named, context), []
        label = ast.unparse(channels.Unwrapped(context).visit(ast.parse(code)))
        blocks = {key for key in _PLACEHOLDER.findall(label) if isinstance(inputs[key], list)}
        if kept and len(blocks) == 1:
            before, after = map(self._spelt, label.split(blocks.pop(), 1))
            labels = [before + column + after for column in kept]
        code = ast.unparse(tree)
        inputs = {key: inputs[key] for key in _PLACEHOLDER.findall(code)}
        return Expression(code, name, inputs, context, block_labels=labels)

    def _refuse_strangers(self, tree: ast.AST, inputs: Mapping[str, str | list[str]]) -> None:
        """Refuse a lab value, or the like, that ``.`` has swept in among a spectrum's channels."""
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            if (function := ast.unparse(call.func).rpartition(".")[2]) not in SPECTRAL:
                continue
            blocks = (inputs[key] for key in _PLACEHOLDER.findall(ast.unparse(call)))
            for name in (
                n for block in blocks if isinstance(block, list) for n in strangers(block)
            ):
                swept = name not in {*self.named, *self.ranged, *self.table.arrays, "Unnamed: 0"}
                if swept and cells.holds_numbers(self.table.column(name), name):
                    raise ValueError(
                        f"{function}() takes channels, but . includes {name!r}, which is not named "
                        f"like them; take it out, as in {function}(. - {quoted(name)})"
                    )

    def _code(self, tokens: list[Token]) -> str:
        out = []
        for i, token in enumerate(tokens):
            after = next((t for t in tokens[i + 1 : i + 3] if t != " "), None)
            called = isinstance(after, Group) and bool(after.function)
            if isinstance(token, Group):
                parts = split(token.tokens, (",", "="))
                pieces = (
                    sign + (text_of(part) if following == "=" else self._argument(part, token))
                    for (sign, part), (following, _) in zip(parts, [*parts[1:], ("", [])])
                )
                out.append(token.around("".join(pieces)))
            elif token == "^":
                raise ValueError("inside a function, write a power as x**2, not x^2")
            elif token == "." and not (i and isinstance(tokens[i - 1], Group)):
                out.append(self._key(list(self.all_others()), "."))
            else:
                out.append(self._word(token, called))
        return "".join(out)

    def _word(self, token: str, called: bool) -> str:
        """Replace a column's name, with or without methods after it."""
        if not called and (name := self.column(token)) is not None:
            return self._key(name, token)
        head = token
        while "." in head and re.match(r"[^\W\d]", head):
            head = head.rpartition(".")[0]
            if head != "np" and self.column(head):
                return self._key(head, head) + token[len(head) :]
        return token

    def _argument(self, tokens: list[Token], group: Group) -> str:
        """Rewrite what stands in brackets. A sum with a range or ``.`` in it is a block."""
        if group.opener != "(" and stripped(tokens) == ["..."]:
            return "..."
        summands = list(self.summands(tokens))
        spectral = group.function.rpartition(".")[2] in SPECTRAL
        if all(summand.columns is None for summand in summands):
            listed = spectral and summands[1:]  # as in snv(a + b + c)
            if not (listed and all(self._columns(summand, True) for summand in summands)):
                return self._code(tokens)
        block, arithmetic = self._block(summands, spectral)
        written = "".join(s.sign + text_of(s.tokens) for s in summands if s not in arithmetic)
        if group.function == "I":
            raise _bare_block(written.strip())
        rest = "".join((s.sign or "+") + self._code(s.tokens) for s in arithmetic)
        return self._key(block, written.strip().removeprefix("+").strip()) + rest

    def _block(self, summands: list[Summand], spectral: bool) -> tuple[list[str], list[Summand]]:
        """Return the columns of a sum, and the summands that are to be added to each of them."""
        block: dict[str, None] = {}
        arithmetic = []
        for summand in summands:
            columns, text = self._columns(summand, spectral), text_of(summand.tokens).strip()
            if not columns and text in self.table:
                raise ValueError(
                    f"{text} could be a number or a column; write `{text}` for the column, or "
                    f"(block) {summand.sign or '+'} {text} for the number"
                )
            if not columns:
                arithmetic += [summand] * bool(text)
            elif summand.sign != "-":
                block.update(dict.fromkeys(columns))
            elif block.keys().isdisjoint(columns) and not self.left_out_of_dot(columns):
                raise ValueError(f"{text} is not in the block, so it cannot be taken out of it")
            else:
                for name in columns:
                    block.pop(name, None)
        if not block:
            raise ValueError("a block of columns in the formula has none left")
        return list(block), arithmetic

    def left_out_of_dot(self, columns: Collection[Any]) -> bool:
        """Say whether ``.`` has been used, and has itself already left these columns out."""
        dot = self.dot or {}
        return self.used_dot and all(name in self.table and name not in dot for name in columns)

    def _columns(self, summand: Summand, numbers_too: bool) -> Collection[str]:
        """Return the columns that a summand lists; none, if it is anything else."""
        if summand.columns is not None:
            return summand.columns
        match stripped(summand.tokens):
            case [Group(function="", opener="(") as group]:
                inside = list(self.summands(group.tokens))
                if all(self._columns(each, numbers_too) for each in inside):
                    return self._block(inside, numbers_too)[0]
            case [str(word)] if (name := self.column(word, numbers_too)) is not None:
                return [name] * (name not in self.table.arrays)
        return []

    def _key(self, source: str | list[str], written: str) -> str:
        identity = source if isinstance(source, str) else tuple(source)
        key = self._keys.setdefault(identity, f"_column{len(self._keys)}_")
        self._inputs.setdefault(key, (source, written))
        return key

    def _spelt(self, code: str) -> str:
        return _PLACEHOLDER.sub(lambda match: self._inputs[match[0]][1], code)


def _end(words: list[Token]) -> str:
    match words:
        case [str(word)] if word not in (".", "..."):
            return unquoted(word) or word
    raise ValueError("... must stand between two column names, as in x1 + ... + x10")


def _bare_block(block: str) -> ValueError:
    return ValueError(
        f"I({block}) could be the columns or their sum; for the sum of each row, write "
        f"np.sum({block}, axis=1), and for the columns leave out I()"
    )
