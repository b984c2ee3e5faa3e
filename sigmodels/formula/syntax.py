"""A formula's text as nested tokens."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(
    rf"`[^`]*`|Q\(\s*(?:{_STRING})\s*\)|{_STRING}|[\d.]+[eE][-+]\d+|[\w.]+|[=!<>]=|\*\*|//|\s+|."
)
_NUMBER = re.compile(r"-?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?")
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


def is_number(token: Token) -> bool:
    """Say whether a token is a number as Python writes one."""
    return isinstance(token, str) and bool(_NUMBER.fullmatch(token))


def functions_called(tokens: list[Token]) -> Iterator[str]:
    """Yield the name of each function that is called."""
    for token in tokens:
        if isinstance(token, Group):
            yield from filter(None, [token.function])
            yield from functions_called(token.tokens)
