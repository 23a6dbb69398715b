"""Which columns the names above a solver's table stand for."""

import re
from collections.abc import Iterator, Mapping, Sequence

from bocli.tables.solver_cells import delimited_cells, is_value, split_cells, split_groups

Names = Mapping[str, tuple[int, ...]]
"""Columns, from 0, by name. A vector's name has several."""

COMMENT_MARK = re.compile(r"\s*(?:[#%!]+|//)")
_UNIT = re.compile(r"\s+(?:\([^()]*\)|\[[^\[\]]*\])")
_COMPONENT_LIST = re.compile(r"\s\(((?:[^(),]+,)+[^(),]+)\)")


def names_for(heading: str, row: str, cells: Sequence[str]) -> Names:
    """Empty unless some way of splitting the heading accounts for every cell of the row."""
    mark = COMMENT_MARK.match(heading)
    heading = heading[mark.end() :] if mark else heading
    if not mark and (components := _components_in_sentence(heading, cells)):
        return components
    one_each = [1] * len(cells)
    by_vector = [len(split_cells(group)) for group in split_groups(row)]
    for widths in (one_each, by_vector) if sum(by_vector) == len(cells) else (one_each,):
        for names in _splits(heading):
            if len(names) == len(widths) and not {":", "="}.intersection(names):
                return _assigned(names, widths, cells)
    return {}


def columns_named(name: str, names: Names) -> tuple[int, ...]:
    """An exact name wins. Otherwise letter case, a unit and a vector's own list may be left off."""
    if name in names:
        return names[name]
    near = (columns for known, columns in names.items() if name.casefold() in _short_forms(known))
    return tuple(column for columns in near for column in columns)


def _short_forms(name: str) -> set[str]:
    forms = (name, _UNIT.sub("", name), re.sub(r"\([^()]* [^()]*\)$", "", name))
    return {form.casefold() for form in forms}


def _splits(heading: str) -> Iterator[list[str]]:
    heading = heading.strip()
    if fields := delimited_cells(heading):
        yield [field.strip('"') for field in fields]
    yield re.findall(r'"([^"]*)"', heading)
    yield [name.strip() for name in heading.split("\t")]
    yield re.split(r"\s{2,}|\t", heading)
    yield re.findall(rf"\S+(?:{_UNIT.pattern})?", heading)
    yield [name.strip('"') for name in split_groups(heading)]
    yield [name if name.count("(") == name.count(")") else name.strip("()") for name in heading.split()]


def _assigned(names: Sequence[str], widths: Sequence[int], cells: Sequence[str]) -> Names:
    """A repeated name stands for all of its columns, unless they repeat one value, as an x axis may."""
    assigned: dict[str, tuple[int, ...]] = {}
    start = 0
    for name, width in zip(names, widths, strict=True):
        earlier = assigned.get(name, ())
        if not earlier or cells[earlier[0]] != cells[start]:
            assigned[name] = (*earlier, *range(start, start + width))
        start += width
    return assigned


def _components_in_sentence(heading: str, cells: Sequence[str]) -> Names:
    """`displacements (vx,vy,vz) for set TIP` names the row's last three numbers."""
    listed = _COMPONENT_LIST.search(heading)
    if not listed or len(split_groups(heading[listed.end() :])) < 2 or "," in heading.replace(listed[0], ""):
        return {}
    numeric = [index for index, cell in enumerate(cells) if is_value(cell)]
    names = [name.strip() for name in listed[1].split(",")]
    if len(names) > len(numeric):
        return {}
    return {name: (index,) for name, index in zip(names, numeric[-len(names) :], strict=True)}
