"""The config's cases: the operating points at which each design is run."""

import re

from bocli.config.document import Document
from bocli.config.schema import ConfigFile
from bocli.errors import InputError
from bocli.values import Point, format_value

_FOLDER_NAME = re.compile(r"\w[\w.+-]{0,99}")
_OWN_FOLDERS = ("attempts",)


def build_cases(file: ConfigFile, document: Document) -> dict[str, Point]:
    """Each case's constants, by its name. Every case has the same ones, in the same order."""
    cases = {name: constants or {} for name, constants in file.cases.items()}
    owners = {constant: name for name in reversed(cases) for constant in cases[name]}
    order = list(dict.fromkeys(constant for constants in cases.values() for constant in constants))
    folders: dict[str, str] = {}
    for name, constants in cases.items():
        with document.at("cases", name):
            if not _FOLDER_NAME.fullmatch(name) or name in _OWN_FOLDERS:
                raise InputError(f"'{name}' cannot name a case's folder. Use another word of letters, digits, _ and -.")
            if folders.setdefault(name.casefold(), name) != name:
                raise InputError(
                    f"the cases {folders[name.casefold()]} and {name} differ only in capitals. Rename one."
                )
            if missing := [constant for constant in order if constant not in constants]:
                owner = owners[missing[0]]
                raise InputError(
                    f"the case {name} lacks {missing[0]}, which is {format_value(cases[owner][missing[0]])} in "
                    f"{owner}. Give every case the same constants."
                )
    return {name: {constant: constants[constant] for constant in order} for name, constants in cases.items()}
