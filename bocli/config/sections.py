"""Sections of a config: how pydantic validates a document's tree without losing a value's spelling or its place."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from types import GenericAlias
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args

from pydantic import (
    ConfigDict,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    TypeAdapter,
    model_validator,
)
from pydantic_core import CoreSchema, core_schema

from bocli.config.document import Located, Node, Place
from bocli.errors import did_you_mean

_T = TypeVar("_T")

_OTHER_TOOLS_KEYS = {"min": ("low", "lower"), "max": ("high", "upper"), "choices": ("values", "categories")}


def _around(shape: Any, validate: Callable[[Node, Any], Any], handler: GetCoreSchemaHandler) -> CoreSchema:
    """A schema in which `validate` is given the node, and a function that validates a value as the `shape`."""
    return core_schema.no_info_wrap_validator_function(validate, handler.generate_schema(shape))


def unwrap(take: Callable[[Node], object], written: Any = None) -> GetPydanticSchema:
    """An annotation that turns a node into a plain value with `take`, before the annotated type validates that.

    `written` is the type that the JSON Schema shows, where that differs from the annotated one.
    A `BeforeValidator` does the same, but takes longer to build, and every command waits for that.
    """
    return GetPydanticSchema(
        lambda source, handler: core_schema.no_info_before_validator_function(take, handler(source)),
        (lambda *_: TypeAdapter(written).json_schema()) if written else None,
    )


def read_as(shape: Any, convert: Callable[[Located[Any]], Any]) -> GetPydanticSchema:
    """Annotates a type that is written as a `shape`, and made by `convert`. An InputError gets the value's place."""

    def validate(node: Node, as_shape: Callable[[Node], Any]) -> Any:
        written = Located(as_shape(node), node.text, node.place)
        with node.place.blamed():
            return convert(written)

    return GetPydanticSchema(lambda _, handler: _around(shape, validate, handler))


def _placed(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    return _around(get_args(source)[0], lambda node, as_value: Located(as_value(node), node.text, node.place), handler)


Placed = Annotated[Located[_T], GetPydanticSchema(_placed)]
"""A key's value that keeps its spelling and its place, for a later pass to spell or to blame."""


class _OneOrMore:
    """Lets one item stand for a list of one."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        def validate(node: Node, as_list: Callable[[list[Node]], list[Any]]) -> tuple[Any, ...]:
            return tuple(as_list(node.opened() if isinstance(node.value, list) else [node.at(0)]))

        return _around(GenericAlias(list, get_args(source)[0]), validate, handler)

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        several = handler(schema)
        return {"anyOf": [several["items"], several]}


Several = Annotated[tuple[_T, ...], _OneOrMore()]


def one_or_list(several: Any) -> GetPydanticSchema:
    """Annotates a node that is written as `Several[Placed[T]]`, where one value means something else than a list."""

    def validate(node: Node, as_several: Callable[[Node], tuple[Node, ...]]) -> Node:
        items = as_several(node)
        return replace(node, value=list(items) if isinstance(node.value, list) else items[0].value)

    return GetPydanticSchema(lambda _, handler: _around(several, validate, handler))


@dataclass(frozen=True)
class ShortFor:
    """Lets a `word` of the type `short` stand for `{key: word}`."""

    key: str
    short: Any

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda node: node if isinstance(node.value, dict) else replace(node, value={self.key: node}),
            handler(source),
        )

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        long = handler(schema)
        return {"anyOf": [TypeAdapter(self.short).json_schema(), *long.get("anyOf", [long])]}


def config_key(default: Any, description: str, /, **json_schema: Any) -> Any:
    """A section's field that is a key of the config. With `dataclasses.MISSING` for a default, it must be given.

    `json_schema` overrides what editors are told, such as a default that is written otherwise than it is held.
    """
    metadata = {"description": description, "json_schema_extra": json_schema or None}
    if default == {}:
        return field(default_factory=dict, metadata=metadata | {"json_schema_extra": {"default": {}}})
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Section:
    """A mapping with fixed keys, which knows where each is written. Two are equal when their values are.

    Pydantic makes one from a node, and then calls `check`. One that is made in Python is not validated.
    """

    __pydantic_config__: ClassVar = ConfigDict(extra="forbid")

    node: Any = field(default=Located(None), kw_only=True, compare=False, repr=False)

    @property
    def place(self) -> Place:
        place: Place = self.node.place
        return place

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def given(self) -> set[str]:
        """The keys that are written, and not empty."""
        return {key for key, node in (self.node.value or {}).items() if node.value is not None}

    def place_of(self, *keys: str) -> Place:
        """The place of a key, or of an entry under it. One that is not written has the line of what would hold it."""
        node: Node = self.node
        return node.at(*keys).place

    def check(self) -> None:
        """Raises InputError if the keys do not go together. The error's place is the section's, if it has none."""

    @classmethod
    def arguments(cls, entries: dict[str, Node]) -> dict[str, Node]:
        """The node of each field. It refuses unknown keys, and drops empty ones so that they have their defaults."""
        known = [each.name for each in fields(cls) if each.metadata]
        for key, node in entries.items():
            if key not in known:
                raise node.place.error(f"unknown key '{key}'.{_key_hint(key, known)}")
        return {key: node for key, node in entries.items() if node.value is not None}

    @model_validator(mode="wrap")
    @classmethod
    def _of_node(cls, node: Any, as_section: Callable[[Any], Self]) -> Self:
        given = {} if node.value is None else node.opened()
        section = as_section({**cls.arguments(given), "node": node} if isinstance(given, dict) else given)
        with node.place.blamed():
            section.check()
        return section


def _key_hint(key: str, known: list[str]) -> str:
    if ":" in key:
        return " Put a space after the colon."
    if key.isdigit():
        return " Write numbers with a decimal point and no comma."
    meant = next((ours for ours in known if key.lower() in _OTHER_TOOLS_KEYS.get(ours, ())), key)
    return did_you_mean(meant, known) or f" The keys here are {', '.join(known)}."
