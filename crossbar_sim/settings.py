"""Frozen, validated settings objects."""

import dataclasses
from typing import Annotated, Any, TypeVar, cast, dataclass_transform

import pydantic
from pydantic_core import ArgsKwargs

T = TypeVar("T")

Positive = Annotated[float, pydantic.Field(gt=0)]
Negative = Annotated[float, pydantic.Field(lt=0)]
NonNegative = Annotated[float, pydantic.Field(ge=0)]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]
Count = Annotated[int, pydantic.Field(ge=1)]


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
    cls._name_arguments = pydantic.model_validator(mode="before")(classmethod(_name_arguments))  # type: ignore[attr-defined]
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
