"""YAML files to dataclasses. A key that is unknown, repeated, missing or of the wrong type is refused by name."""

import dataclasses
import difflib
import re
from contextlib import suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import yaml

from litkiln.errors import UserError

T = TypeVar("T")

WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path", NoneType: "null"}


def config_hub_path(*parts: str) -> Path:
    """A file or folder of the shipped `config_hub/`, in a checkout and in an installed wheel alike."""
    return Path(__file__).parents[1].joinpath("config_hub", *parts)


def read_settings(path: str | Path, kind: type[T]) -> T:
    value = read_yaml(path)
    try:
        return parse(value, kind)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def read_yaml(path: str | Path) -> Any:
    if not Path(path).is_file():
        raise UserError(f"{path}: no such file.")
    try:
        with Path(path).open("rb") as file:
            return yaml.load(file, _Loader)
    except yaml.reader.ReaderError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def from_text(value: Any) -> Any:
    """An override from the command line, as the value that it would be in a file."""
    with suppress(yaml.YAMLError):
        return yaml.load(value, _Loader) if isinstance(value, str) else value
    return value


def parse(value: Any, kind: Any, where: str = "") -> Any:
    """`value`, as YAML gave it, checked against and turned into the type `kind`. `where` is its key, for messages."""
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if kind is Any:
        return value
    if origin in (Union, UnionType):
        kind = next((option for option in arguments if _fits(value, option)), None)
        if kind is None:
            raise _wrong_type(value, arguments, where)
        return parse(value, kind, where)
    if not _fits(value, kind):
        raise _wrong_type(value, (kind,), where)
    if dataclasses.is_dataclass(kind):
        return _parse_dataclass(value, kind, where)
    if origin is dict:
        keys, values = arguments or (Any, Any)
        return {parse(key, keys, where): parse(item, values, _join(where, key)) for key, item in value.items()}
    if origin in (list, tuple):
        kinds = arguments if _has_fixed_length(kind) else [arguments[0] if arguments else Any] * len(value)
        return origin(parse(item, kinds[i], f"{where}[{i}]") for i, item in enumerate(value))
    if kind is Path:
        return Path(value).expanduser()
    return kind(value) if kind in (int, float) else value


def _parse_dataclass(value: dict[Any, Any], kind: Any, where: str) -> Any:
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    for key in value:
        if key not in fields:
            close = difflib.get_close_matches(str(key).lower(), fields, n=1)
            advice = f"Did you mean `{close[0]}`?" if close else f"The keys are: {', '.join(fields)}."
            raise UserError(f"unknown key `{_join(where, key)}`. {advice}")
    for name, field in fields.items():
        if name not in value and field.default is field.default_factory is dataclasses.MISSING:
            raise UserError(f"the key `{_join(where, name)}` is missing.")
    kinds = get_type_hints(kind)
    parsed = {key: parse(item, kinds[key], _join(where, key)) for key, item in value.items()}
    try:
        return kind(**parsed)
    except UserError as error:  # from the class's own checks
        raise UserError(f"in `{where}`: {error}" if where else str(error)) from None


def _fits(value: Any, kind: Any) -> bool:
    origin = get_origin(kind) or kind
    if origin is Literal:
        return value in get_args(kind)
    if dataclasses.is_dataclass(kind):
        return isinstance(value, dict)
    if origin in (list, tuple):
        return isinstance(value, list) and (not _has_fixed_length(kind) or len(value) == len(get_args(kind)))
    if kind in (int, float):
        return type(value) is int or (type(value) is float and (kind is float or value.is_integer()))
    return kind is Any or isinstance(value, str if kind is Path else origin)


def _has_fixed_length(kind: Any) -> bool:
    return get_origin(kind) is tuple and ... not in get_args(kind)


def _wrong_type(value: Any, kinds: tuple[Any, ...], where: str) -> UserError:
    def describe(kind: Any) -> str:
        origin = get_origin(kind) or kind
        if origin is Literal:
            return f"one of {', '.join(map(str, get_args(kind)))}"
        if origin in (list, tuple):
            return f"a list of {len(get_args(kind))}" if _has_fixed_length(kind) else "a list"
        return WORDS.get(kind, "a mapping of `key: value`")

    expected = " or ".join(describe(kind) for kind in kinds if kind is not NoneType)
    found = "empty" if value is None else f"{value!r:.80}"
    return UserError(f"{f'`{where}`' if where else 'the file'} must be {expected}, but is {found}.")


def _join(where: str, key: Any) -> str:
    return f"{where}.{key}" if where else str(key)


class _Loader(yaml.SafeLoader):
    """PyYAML, except that a repeated key does not silently win, and that 1e-4 and 3e9 are numbers."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key `{key.value}` is repeated", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)
