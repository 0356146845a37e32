"""Frozen, validated settings objects, and their form as TOML."""

import dataclasses
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import pydantic
import tomli_w
from pydantic_core import ArgsKwargs

from crossbar_sim import files

TOML_FORMAT = 1

T = TypeVar("T")

Positive = Annotated[float, pydantic.Field(gt=0)]
Negative = Annotated[float, pydantic.Field(lt=0)]
NonNegative = Annotated[float, pydantic.Field(ge=0)]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]
Count = Annotated[int, pydantic.Field(ge=1)]


class Part:
    """Base of the dataclasses that describe hardware. In a table, ``kind`` names the class and "none" is None."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _kinds: ClassVar[dict[str, type["Part"]]] = {}

    def __init_subclass__(cls) -> None:
        Part._kinds[cls.__name__] = cls

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def to_table(self) -> dict[str, Any]:
        """The fields as numbers, text, lists and tables."""
        fields = {field.name: _encode(getattr(self, field.name)) for field in dataclasses.fields(self)}
        return {"kind": type(self).__name__} | fields

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """The inverse of ``to_table``. Fields left out take their defaults. No code is imported."""
        name = table.get("kind", cls.__name__)
        known = {name: kind for name, kind in Part._kinds.items() if issubclass(kind, cls)} | {cls.__name__: cls}
        if str(name) not in known:
            raise ValueError(f"unknown kind {name!r}: expected one of {sorted(known)}. Import your own classes first")
        if known[name] is not cls:
            return known[name].from_table(table)
        try:
            return cls(**{field: _decode(value) for field, value in table.items() if field != "kind"})
        except TypeError as error:
            raise ValueError(f"{name}: {error}") from error

    def to_toml(self) -> str:
        """Every field as TOML text."""
        return tomli_w.dumps({"format": TOML_FORMAT} | self.to_table())

    @classmethod
    def from_toml(cls, text: str, folder: Path = Path()) -> Self:
        """The inverse of ``to_toml``. Files that it names are looked for in ``folder``."""
        if not (table := tomllib.loads(text)):
            raise ValueError("the file is empty: give it at least one setting")
        if (version := table.pop("format", TOML_FORMAT)) != TOML_FORMAT:
            raise ValueError(f"format = {version!r}, but this version of crossbar-sim reads format {TOML_FORMAT}")
        return cls.from_table(cls._with_files(table, folder))

    @classmethod
    def _with_files(cls, table: dict[str, Any], folder: Path) -> dict[str, Any]:
        return table

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a TOML file."""
        with files.replacing(path) as temporary:
            temporary.write_text(self.to_toml(), encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a TOML file."""
        try:
            return cls.from_toml(Path(path).read_text(encoding="utf-8-sig"), Path(path).parent)
        except ValueError as error:
            raise ValueError(f"{path}: {explain(error)}") from error


def _encode(value: Any) -> Any:
    if isinstance(value, Part):
        return value.to_table()
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    return "none" if value is None else value


def _decode(value: Any) -> Any:
    if isinstance(value, dict):
        return Part.from_table(value) if "kind" in value else {name: _decode(item) for name, item in value.items()}
    if isinstance(value, list):
        return tuple(_decode(item) for item in value)
    return None if value == "none" else value


def _name_arguments(cls: type, given: Any) -> Any:
    """Turn positional arguments into keywords, so that an error names the field and not its position."""
    if not isinstance(given, ArgsKwargs):
        return given
    names = [field.name for field in dataclasses.fields(cls) if not field.kw_only]
    named, keywords = dict(zip(names, given.args, strict=False)), given.kwargs or {}
    if len(given.args) > len(names) or named.keys() & keywords.keys():
        return given
    return ArgsKwargs((), named | keywords)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def settings(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass that refuses unknown fields, NaN and values outside its annotations."""
    cls._name_arguments = pydantic.model_validator(mode="before")(classmethod(_name_arguments))  # type: ignore[attr-defined, arg-type]
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
    return cast(type[T], pydantic.dataclasses.dataclass(cls, frozen=True, config=config))


def explain(error: Exception) -> str:
    """An error as plain text. For invalid settings it gives each field's name and value."""
    if not isinstance(error, pydantic.ValidationError):
        return str(error)
    problems = []
    for problem in error.errors():
        field, message = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "unexpected_keyword_argument":
            message = "no such field"
        if field and problem["type"] not in ("missing", "value_error"):
            field += f" = {problem['input']!r}"
        problems.append(f"{field}: {message}" if field else message)
    return f"{error.title}: " + "; ".join(problems)
