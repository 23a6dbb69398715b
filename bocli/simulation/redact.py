"""Keeping the values of `env` out of the notes and messages that quote a solver."""

import os
import re
import string
from collections.abc import Mapping

_SHORTEST_SECRET = 4
_SHORTEST_PART = 8  # a shorter value is replaced only where it is a word of its own


def without_env(text: str, env: Mapping[str, str]) -> str:
    """The solver's text with `$NAME` for each value of `env` and each variable in it, since it may be a secret.

    A quotation may have escaped one, or may end within one.
    """
    secrets = []
    for name, written in env.items():
        template = string.Template(written)
        parts = {each: os.environ.get(each, "") for each in template.get_identifiers()}
        for label, value in (parts | {name: template.safe_substitute(os.environ)}).items():
            plain = " ".join(value.split())
            secrets += [(label, plain), (label, repr(plain)[1:-1])]
    for name, value in sorted(secrets, key=lambda entry: -len(entry[1])):
        if len(value) >= _SHORTEST_PART:
            text = text.replace(value, f"${name}")
        elif len(value) >= _SHORTEST_SECRET:
            text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", f"${name}".replace("\\", r"\\"), text)
        body = text.rstrip("'\"")
        cut = next(
            (value[:end] for end in range(len(value), _SHORTEST_SECRET - 1, -1) if body.endswith(value[:end])), ""
        )
        if cut:
            text = f"{body.removesuffix(cut)}${name}{text[len(body) :]}"
    return text
