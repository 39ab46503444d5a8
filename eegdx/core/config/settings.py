"""Settings are frozen dataclasses: their fields are the config's schema, and they turn into plain data and back."""

import dataclasses
import difflib
import functools
import importlib
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from jsonargparse import ArgumentError, ArgumentParser

from eegdx.core.config.components import Component
from eegdx.core.config.stored_names import STORED_NAMES
from eegdx.core.config.typed import Typed, plain
from eegdx.core.config.walk import parts
from eegdx.core.errors import UserError

Settings = TypeVar("Settings")

EXECUTION = {"execution": True}
"""Field metadata for a setting that changes how work is done and never its result, so it enters no fingerprint."""

_hints: Callable[[Any], dict[str, Any]] = functools.cache(get_type_hints)
_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", types.NoneType: "null"}


class Pluggable:
    """Base of the settings that a config chooses by `class_path`. Its concrete subclasses are frozen dataclasses."""


def describe(value: Any, results_only: bool = False) -> Any:
    """Settings as the plain data that a config holds."""
    if isinstance(value, Component):
        value = value.describe()
    held = parts(value)
    if results_only and dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if field.metadata.get("execution"):
                del held[field.name]
    return _plain(value, {key: describe(part, results_only) for key, part in held.items()})


def class_paths(described: Any) -> set[str]:
    held = parts(described)
    if "class_path" in held:
        return {held["class_path"]} | class_paths(held.get("init_args"))
    return set().union(*map(class_paths, held.values()))


def assigned(settings: Any, path: Sequence[str], value: Any) -> Any:
    """Settings to `parse`, with one value replaced. `path` may leave out `init_args`, and enters a list by number."""
    if not path:
        return value
    key = path[0]
    opened = {} if settings is None else _plain(settings, parts(settings))
    if isinstance(opened, list) and key.isdecimal() and int(key) < len(opened):
        opened[int(key)] = assigned(opened[int(key)], path[1:], value)
    elif not isinstance(opened, dict):
        raise UserError(f"A grid or variant cannot set {'.'.join(path)} inside {opened!r}. Check its dotted key.")
    elif "class_path" in opened and key not in ("class_path", "init_args"):
        opened["init_args"] = assigned(opened.get("init_args"), path, value)
    else:
        opened[key] = assigned(opened.get(key), path[1:], value)
    return opened


def _plain(value: Any, held: dict[Any, Any]) -> Any:
    """Turn the outermost level of `value` into plain data, with `held` as its items."""
    if isinstance(value, Pluggable):
        return {"class_path": public_path(type(value)), "init_args": held}
    if isinstance(value, Mapping) or dataclasses.is_dataclass(value):
        return held
    if isinstance(value, list | tuple):
        return list(held.values())
    return str(value) if isinstance(value, Path) else value


def parse(kind: type[Settings], description: Any, key: str = "") -> Settings:
    """The inverse of `describe`. It refuses unknown keys and wrong types, naming them by their dotted `key`."""
    settings: Settings = _parse(kind, description, key)
    return settings


def public_path(cls: type[Any]) -> str:
    """The name that studies store: the declared one of eegdx's own class, and the shortest import path of a user's."""
    packages = cls.__module__.split(".")
    if packages[0] == "eegdx" and cls.__name__ in STORED_NAMES:
        return STORED_NAMES[cls.__name__]
    for length in range(1, len(packages)):
        package = ".".join(packages[:length])
        if getattr(importlib.import_module(package), cls.__name__, None) is cls:
            return f"{package}.{cls.__name__}"
    return f"{cls.__module__}.{cls.__name__}"


def _parse(kind: Any, value: Any, key: str) -> Any:
    if type(value) is kind and kind in (int, float, bool, str):
        return value  # Most values need no conversion, and a study's manifest holds thousands.
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return plain(value)
    if origin in (Union, types.UnionType):
        return _either(kind, value, key)
    if kind in (int, float, bool) or origin is Literal:
        value = plain(value)
    if origin in (dict, Mapping) and isinstance(value, Mapping):
        return {_parse(arguments[0], k, key): _parse(arguments[1], v, _join(key, k)) for k, v in value.items()}
    if origin in (tuple, list, Sequence) and value is not None:
        return _sequence(kind, value, key)
    if origin is None and issubclass(kind, Component | Pluggable):
        return _chosen_class(kind, value, key)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return value if isinstance(value, kind) else _dataclass(kind, value, key)
    if kind in (str, Path) and isinstance(value, str | Path | int | float) and not isinstance(value, bool):
        return kind(str(value))
    if origin is Literal and value in arguments:
        return value
    if kind in (int, float, bool) and value is not None:
        try:
            return _scalar_parser(kind).parse_object({"value": value}).value
        except ArgumentError:
            pass
    raise _mismatch(kind, value, key)


@functools.cache
def _scalar_parser(kind: type) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--value", type=kind)
    return parser


def _either(kind: Any, value: Any, key: str) -> Any:
    if value is None and types.NoneType in get_args(kind):
        return None
    options = [option for option in get_args(kind) if option is not types.NoneType]
    if isinstance(value, Typed):
        lists = [option for option in options if get_origin(option) is tuple]
        if value.is_list and lists:
            return _parse(lists[0], value, key)
        if str in options:
            # Convert to a number only if it is spelt the same afterwards: 1.10 may be the name of a class.
            is_spelt_alike = str(plain(value)).lower() == value.lower()
            if int in options and is_spelt_alike and not value.is_list:
                return plain(value)
            return str(value)
    if type(value) in options:
        return value
    failures = []
    # One value also passes for a list of one, so lists are tried last.
    for option in sorted(options, key=lambda option: get_origin(option) is tuple):
        try:
            return _parse(option, value, key)
        except UserError as error:
            failures.append(error)
    raise failures[0] if len(options) == 1 or isinstance(value, Mapping) else _mismatch(kind, value, key)


def _sequence(kind: Any, value: Any, key: str) -> Any:
    if isinstance(value, Typed):
        value = value.items()
    elif not isinstance(value, list | tuple):
        value = [part.strip() for part in value.split(",")] if isinstance(value, str) else [value]
    kinds = get_args(kind)
    if get_origin(kind) is not tuple or kinds[-1] is ...:
        kinds = kinds[:1] * len(value)
    if len(kinds) != len(value):
        raise UserError(f"{key} is {value}. Give a list of {len(kinds)} values.")
    items = [_parse(of, item, key) for of, item in zip(kinds, value, strict=True)]
    return items if get_origin(kind) is list else tuple(items)


def _chosen_class(kind: type[Any], value: Any, key: str) -> Any:
    if isinstance(value, kind):
        return value
    try:
        component = Component.parse(value)
    except ValueError:
        raise UserError(f"{key} is {value!r}. Give it a class_path, and its settings under init_args.") from None
    if kind is Component:
        return Component(str(component.class_path), plain(component.init_args))
    if not issubclass(component.cls, kind) or inspect.isabstract(component.cls):
        raise UserError(
            f"{key} names {component.class_path}, which is the wrong kind. Name a subclass of {kind.__name__}."
        )
    if not dataclasses.is_dataclass(component.cls):
        raise UserError(f"{key} names {component.class_path}, which is not a dataclass. Make it one, of its settings.")
    return _dataclass(component.cls, component.init_args, key)


def _dataclass(cls: type[Any], value: Any, key: str) -> Any:
    fields = {field.name: field for field in dataclasses.fields(cls) if field.init}
    if not isinstance(value, Mapping | None):
        raise UserError(f"{key} is {value!r}, but it is a section. Set its keys: {', '.join(fields)}.")
    value = value or {}
    for name in value:
        if name not in fields:
            close = difflib.get_close_matches(str(name).lower(), fields, n=1)
            advice = f"Did you mean {_join(key, close[0])}?" if close else f"The keys are: {', '.join(fields)}."
            raise UserError(f"{_join(key, name)} is not a setting. {advice}")
    for name, field in fields.items():
        if name not in value and field.default is field.default_factory is dataclasses.MISSING:
            raise UserError(f"{_join(key, name)} has no default. Set it.")
    hints = _hints(cls)
    given = {name: _over_default(fields[name], item) for name, item in value.items()}
    return cls(**{name: _parse(hints[name], item, _join(key, name)) for name, item in given.items()})


def default_of(field: dataclasses.Field[Any]) -> Any:
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def _over_default(field: dataclasses.Field[Any], value: Any) -> Any:
    """Setting some keys of a section, or some arguments of a class, leaves the rest of its default as it is."""
    default = default_of(field)
    if not isinstance(value, Mapping) or "class_path" in value:
        return value
    if isinstance(default, Component | Pluggable):
        under = vars(default) if isinstance(default, Component) else describe(default)
        loose = {name: item for name, item in value.items() if name != "init_args"}
        return under | {"init_args": {**under["init_args"], **(value.get("init_args") or {}), **loose}}
    return {**describe(default), **value} if dataclasses.is_dataclass(default) else value


def _join(key: str, name: Any) -> str:
    return f"{key}.{name}" if key else str(name)


def _mismatch(kind: Any, value: Any, key: str) -> UserError:
    return UserError(f"{key} is {'empty' if value is None else repr(value)}. Set it to {_in_words(kind)}.")


def _in_words(kind: Any) -> str:
    origin = get_origin(kind)
    if origin is Literal:
        return f"one of {', '.join(map(str, get_args(kind)))}"
    if origin in (Union, types.UnionType):
        return ", or ".join(map(_in_words, get_args(kind)))
    return _WORDS.get(kind, "a list, such as [a, b]" if origin in (tuple, list, Sequence) else "a mapping")
