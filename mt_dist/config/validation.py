"""Build config dataclasses from YAML, `key=value` text or Python values, validated by msgspec."""

import dataclasses
import difflib
import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import msgspec
from msgspec import Meta, inspect

from mt_dist.errors import InputError

PositiveInt = Annotated[int, Meta(ge=1)]
NonNegativeInt = Annotated[int, Meta(ge=0)]
Seed = Annotated[int, Meta(ge=0, le=2**31)]
ThreadCount = Annotated[int, Meta(ge=1, le=1024)]

_NULL_SPELLINGS = (None, "", "null", "none", "None", "~")


def define_option(default: Any, description: str) -> Any:
    """A dataclass field with the description that the docs and `--help` show."""
    return dataclasses.field(default=default, metadata={"description": description})


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, accept a name such as `~draft.txt`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def flatten_keys(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"train": {"seed": 1}}` becomes `{"train.seed": 1}`."""
    flattened = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flattened.update(flatten_keys(value, f"{prefix}{key}."))
        else:
            flattened[f"{prefix}{key}"] = value
    return flattened


def validate_keys(keys: Iterable[str], known_keys: Iterable[str], label: str = "key") -> None:
    """Raise an InputError that suggests the nearest known key for the first unknown one."""
    known_keys = list(known_keys)
    for key in keys:
        if key not in known_keys:
            same_name = [name for name in known_keys if name.split(".")[-1] == key.split(".")[-1]]
            nearest = same_name or difflib.get_close_matches(key, known_keys, n=1, cutoff=0)
            raise InputError(f"unknown {label} {key!r}: the nearest known one is {nearest[0]!r}")


def check_columns(columns: tuple[str, ...], option: str) -> None:
    if columns and (len(columns) != 2 or columns[0] == columns[1]):
        raise InputError(f"{option} must name two columns, source first, as in 2,1")


def convert_fields(config_class: type, values: Mapping[str, Any], prefix: str = "") -> dict:
    """The validated arguments of `config_class`, from the keys `prefix + field name`."""
    return {
        name: _convert_value(prefix + name, values[prefix + name], annotation)
        for name, annotation in get_type_hints(config_class, include_extras=True).items()
        if prefix + name in values
    }


def _convert_value(key: str, value: Any, annotation: Any) -> Any:
    if type(None) in get_args(annotation):
        annotation = get_args(annotation)[0]
        if value in _NULL_SPELLINGS and value not in get_args(annotation):  # `--tokenize none`
            return None
    schema = inspect.type_info(annotation)
    try:
        return msgspec.convert(_normalize_spelling(value, schema), annotation, strict=False)
    except (ValueError, msgspec.ValidationError):
        raise InputError(f"{key} must be {_describe_type(annotation)}, not {value!r}") from None


def _normalize_spelling(value: Any, schema: inspect.Type) -> Any:
    """Handle the spellings that msgspec does not: comma-separated lists, paths, `.5`, `1_000`."""
    if isinstance(schema, inspect.VarTupleType):
        items = re.sub(r"^\[(.*)\]$", r"\1", value).split(",") if isinstance(value, str) else value
        items = items if isinstance(items, list | tuple) else [items]
        return [_normalize_spelling(item, schema.item_type) for item in items if item != ""]
    if isinstance(value, list | tuple | dict):
        return value
    text = (os.fspath(value) if isinstance(value, os.PathLike) else str(value)).strip()
    if not isinstance(schema, inspect.IntType | inspect.FloatType):
        return text
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _describe_type(annotation: Any) -> str:
    match schema := inspect.type_info(annotation):
        case inspect.IntType(ge=minimum, le=maximum) | inspect.FloatType(ge=minimum, le=maximum):
            noun = "an integer" if isinstance(schema, inspect.IntType) else "a number"
            if minimum is None:
                return noun
            if maximum is None:
                return f"{noun} of at least {minimum:,}"
            return f"{noun} from {minimum:,} to {maximum:,}"
        case inspect.LiteralType():
            return f"one of {', '.join(map(str, get_args(annotation)))}"
        case inspect.BoolType():
            return "true or false"
        case inspect.VarTupleType(item_type=inspect.FloatType()):
            return f"a list in which each item is {_describe_type(get_args(annotation)[0])}"
        case inspect.VarTupleType():
            return "a list of single values"
    return "a single value"
