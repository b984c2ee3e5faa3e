"""A formula's text as nested tokens, and the ranges that ``...`` stands for."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"`[^`]*`|Q\(\s*(?:{_STRING})\s*\)|{_STRING}|[\w.]+|[=!<>]=|\s+|.")
_NUMBERED = re.compile(r"(.*?)(\d+(?:\.\d+)?)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Group:
    """Tokens in brackets, and the function that they are passed to, if any."""

    function: str
    opener: str
    tokens: list["Token"]

    def around(self, inside: str) -> str:
        """Put the brackets around other text."""
        return f"{self.opener}{inside}{_CLOSERS[self.opener]}"


Token = str | Group


def tokenize(formula: str) -> list[Token]:
    """Split a formula into words, quoted names, operators, spaces and bracketed groups."""
    groups = [Group("", "(", [])]
    for token in _TOKEN.findall(formula):
        tokens = groups[-1].tokens
        if token in _CLOSERS:
            before = text_of(stripped(tokens[-2:])[-1:])
            called = token == "(" and (before[-1:].isalnum() or before[-1:] in ("_", ")", "]"))
            groups.append(Group(before if called else "", token, []))
            tokens.append(groups[-1])
        elif token in _CLOSERS.values():
            if len(groups) == 1 or _CLOSERS[groups.pop().opener] != token:
                raise ValueError(f"the formula has an unmatched {token!r}")
        elif token in ("`", "'", '"'):
            raise ValueError(f"the formula has an unmatched {token}")
        else:
            tokens.append(" " if token.isspace() else token)
    if len(groups) > 1:
        raise ValueError(f"the formula has an unmatched {groups[-1].opener!r}")
    return groups[0].tokens


def split(tokens: list[Token], separators: tuple[str, ...]) -> list[tuple[str, list[Token]]]:
    """Split at separators outside brackets. Each part comes with the separator before it."""
    parts: list[tuple[str, list[Token]]] = [("", [])]
    for token in tokens:
        if token in separators:
            parts.append((str(token), []))
        else:
            parts[-1][1].append(token)
    return parts


def stripped(tokens: list[Token]) -> list[Token]:
    """Drop the spaces."""
    return [token for token in tokens if token != " "]


def text_of(tokens: list[Token]) -> str:
    """Join tokens back together."""
    return "".join(t if isinstance(t, str) else t.around(text_of(t.tokens)) for t in tokens)


def unquoted(token: str) -> str | None:
    """Return the name inside backticks or ``Q("...")``, or None for any other token."""
    if token.startswith("`"):
        return token[1:-1]
    return str(ast.literal_eval(token[2:-1].strip())) if token.startswith("Q(") else None


def functions_called(tokens: list[Token]) -> Iterator[str]:
    """Yield the name of each function that is called."""
    for token in tokens:
        if isinstance(token, Group):
            yield from filter(None, [token.function])
            yield from functions_called(token.tokens)


def between(first: str, last: str, names: Iterable[str]) -> list[str]:
    """Return the names strictly between two: by number if they share a prefix, else by position."""
    ends = _NUMBERED.fullmatch(first), _NUMBERED.fullmatch(last)
    if ends[0] and ends[1] and ends[0][1] == ends[1][1]:
        prefix, start, stop = ends[0][1], float(ends[0][2]), float(ends[1][2])
        matches = map(re.compile(re.escape(prefix) + r"(\d+(?:\.\d+)?)").fullmatch, names)
        numbered = sorted(((float(m[1]), m[0]) for m in matches if m), reverse=start > stop)
        low, high = sorted([start, stop])
        return [name for number, name in numbered if low < number < high]
    order = list(names)
    start, stop = order.index(first), order.index(last)
    return order[start + 1 : stop] if start <= stop else order[stop + 1 : start][::-1]
