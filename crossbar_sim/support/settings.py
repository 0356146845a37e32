"""Frozen, validated settings objects, and their form as TOML."""

import contextlib
import dataclasses
import os
import pkgutil
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, SupportsIndex, cast, dataclass_transform, get_args

import numpy as np
import pydantic
import tomli_w
from pydantic_core import ArgsKwargs

from crossbar_sim import pickles
from crossbar_sim.support import files, kinds

FORMAT = 2


Positive = Annotated[float, pydantic.Field(gt=0)]
Negative = Annotated[float, pydantic.Field(lt=0)]
NonNegative = Annotated[float, pydantic.Field(ge=0)]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]
Count = Annotated[int, pydantic.Field(ge=1)]


class Part:
    """Base of the dataclasses that hold settings. In a table, ``kind`` names the class and "none" stands for None.

    A subclass states its kind as ``class Leak(Effect, kind="Leak")``. See ``kinds``.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _kind: ClassVar[str] = ""

    def __init_subclass__(cls, kind: str | None = None) -> None:
        default = "" if kinds.is_ours(cls) else cls.__name__  # ours without a kind are bases, and are never stored
        cls._kind = kind or vars(cls).get("_kind", default)  # a dataclass with slots is made twice
        if cls._kind:
            kinds.register(cls, cls._kind)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def _values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def to_table(self) -> dict[str, Any]:
        """The fields as numbers, text, lists and tables."""
        fields = {name: encode(value) for name, value in self._values().items()}
        return {"kind": kinds.stored_name(type(self), self._kind)} | fields

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """The inverse of ``to_table``. Fields left out take their defaults. No code is imported."""
        if table.get("kind", cls._kind) != cls._kind:
            named: Any = kinds.find(table["kind"], cls)
            if named is not cls:
                return named.from_table(table)
        types = {name: field.type for name, field in getattr(cls, "__dataclass_fields__", {}).items()}
        try:
            return cls(**{name: _decode(value, types.get(name)) for name, value in table.items() if name != "kind"})
        except TypeError as error:
            raise ValueError(f"{cls.__name__}: {error}") from error

    def to_toml(self) -> str:
        """Every field as TOML text."""
        return tomli_w.dumps({"format": FORMAT} | self.to_table())

    @classmethod
    def from_toml(cls, text: str, folder: Path = Path()) -> Self:
        """The inverse of ``to_toml``. Files that it names are looked for in ``folder``."""
        with _explaining_toml(text):
            if not (table := tomllib.loads(text)):
                raise ValueError("the file is empty: give it at least one setting")
            version = table.pop("format", FORMAT)
            _check_format(version)
            if version == 1:
                table = cls.from_format_1(table)
            return cls.from_table(cls._with_files(table, folder))

    @classmethod
    def from_format_1(cls, table: dict[str, Any]) -> dict[str, Any]:
        """A table of format 1, as one that means the same today. Most classes have not changed."""
        return table

    @classmethod
    def _with_files(cls, table: dict[str, Any], folder: Path) -> dict[str, Any]:
        """``table`` with the files that it names read in. Most classes name none."""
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
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise ValueError(f"{path}: TOML must be saved as UTF-8, but line {line} is in another encoding") from None
        except ValueError as error:
            raise ValueError(f"{path}: {explain(error)}") from error

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if name := _public_name(type(self)):
            return pickles.restore, ("settings", FORMAT, name, self._values())
        return super().__reduce_ex__(protocol)


@contextlib.contextmanager
def _explaining_toml(text: str) -> Iterator[None]:
    """Name the cause of errors in reading ``text`` that would otherwise mean little."""
    backslashes = "In double quotes, \\ starts an escape. Write a path with /, or put it in single quotes"
    try:
        yield
    except RecursionError:
        raise ValueError("its lists or tables are nested too deeply to be settings") from None
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        if line and "\\" in text.split("\n")[int(line[1]) - 1]:
            raise ValueError(f"{error}. {backslashes}") from None
        raise
    except OSError as error:
        if re.search(r"[\b\t\n\f\r]", str(error.filename)):  # what TOML makes of a path such as "results\fit"
            raise ValueError(f"there is no file {str(error.filename)!r}. {backslashes}") from None
        raise


def _check_format(version: object) -> None:
    if version not in range(1, FORMAT + 1):
        raise ValueError(f"format = {version!r}, but this version of crossbar-sim reads formats 1 to {FORMAT}")


def _public_name(cls: type) -> str | None:
    """The documented name of a class of ours, such as "Hardware" or "studies.Study". Those never change."""
    if kinds.is_ours(cls):
        package = cls.__module__.split(".")[1]
        for name in cls.__name__, f"{package}.{cls.__name__}":
            with contextlib.suppress(AttributeError):
                if pkgutil.resolve_name(f"crossbar_sim:{name}") is cls:
                    return name
    return None


def unpickle(version: int, public_name: str, values: dict[str, Any]) -> Part:
    """The inverse of ``Part.__reduce_ex__``."""
    _check_format(version)
    return pkgutil.resolve_name(f"crossbar_sim:{public_name}")(**values)


def encode(value: Any) -> Any:
    """A field's value as it stands in a table."""
    if isinstance(value, Part):
        return value.to_table()
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {name: encode(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist()
    return "none" if value is None else value


def _decode(value: Any, annotation: Any) -> Any:
    """The inverse of ``encode``, for a field of this type. A kind is looked for among the classes that it allows."""
    if isinstance(value, dict) and "kind" in value:
        named: Any = kinds.find(value["kind"], *(_parts_in(annotation) or [Part]))
        return named.from_table(value)
    if isinstance(value, dict):
        return {name: _decode(item, None) for name, item in value.items()}
    if isinstance(value, list):
        return tuple(_decode(item, annotation) for item in value)
    return None if value == "none" else value


def _parts_in(annotation: Any) -> list[type]:
    """The classes of settings that a type mentions."""
    if isinstance(annotation, type) and issubclass(annotation, Part):
        return [annotation]
    return [part for argument in get_args(annotation) for part in _parts_in(argument)]


def _name_arguments(cls: type, given: Any) -> Any:
    """Turn positional arguments into keywords, so that an error names the field and not its position."""
    if not isinstance(given, ArgsKwargs):
        return given
    names = [field.name for field in dataclasses.fields(cls) if not field.kw_only]
    named, keywords = dict(zip(names, given.args, strict=False)), given.kwargs or {}
    if len(given.args) > len(names) or named.keys() & keywords.keys():
        return given
    return ArgsKwargs((), getattr(cls, "_implied", dict)(named | keywords))


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def settings[T](cls: type[T]) -> type[T]:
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
