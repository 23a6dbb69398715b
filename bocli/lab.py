"""Temporary switches for experiments."""

import json
import os

_O = dict(kv.split("=") for kv in os.environ.get("LAB", "").split(",") if "=" in kv)


def X(name, default):
    return (_O[name] if isinstance(default, str) else json.loads(_O[name])) if name in _O else default
