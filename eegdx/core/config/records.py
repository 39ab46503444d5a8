"""Records of the settings that decide results. A new setting changes no record while it has its default."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from eegdx.core.config.components import Component
from eegdx.core.config.settings import Pluggable, default_of, describe
from eegdx.core.config.walk import parts
from eegdx.core.io.files import digest

_NOTHING: Mapping[str, Any] = {}
"""Stands for a stored record that lacks every setting, at every depth."""


def record(settings: Any, stored: Any = None) -> Any:
    """The settings as plain data, less those that the `stored` record lacks and that have their defaults.

    So settings that mean the same as a stored record give that very record, and the keys made from it stay valid.
    """
    described = describe(settings, results_only=True)
    _trim(described, settings, stored)
    return described


def chosen(settings: Any) -> Any:
    """The record of only those settings that differ from their defaults."""
    return record(settings, _NOTHING)


def record_within(settings: Any, stored: Any) -> Any:
    """The first record of these settings that `stored` holds at any depth, or else a new one."""
    new = record(settings)
    for section in _sections(stored):
        if section and set(section) <= set(new) and digest(record(settings, section)) == digest(section):
            return section
    return new


def _sections(stored: Any) -> Iterator[Any]:
    if isinstance(stored, Mapping):
        yield stored
    for part in parts(stored).values():
        yield from _sections(part)


def _trim(described: Any, settings: Any, stored: Any) -> None:
    if isinstance(settings, Component | Pluggable):
        if stored is not _NOTHING and parts(stored).get("class_path") != described["class_path"]:
            return
        described, stored = described["init_args"], _inside(stored, "init_args")
    values = settings.init_args if isinstance(settings, Component) else parts(settings)
    for name, part in parts(described).items():
        is_lacking = isinstance(stored, Mapping) and name not in stored
        if is_lacking and _is_default(settings, name, part):
            del described[name]
        else:
            _trim(part, values.get(name), _inside(stored, name))


def _inside(stored: Any, name: Any) -> Any:
    return _NOTHING if stored is _NOTHING else parts(stored).get(name)


def _is_default(settings: Any, name: Any, described: Any) -> bool:
    if isinstance(settings, Component):
        default = Component(settings.class_path).describe()["init_args"].get(name, dataclasses.MISSING)
    elif dataclasses.is_dataclass(settings):
        default = next(default_of(field) for field in dataclasses.fields(settings) if field.name == name)
    else:
        return False
    return default is not dataclasses.MISSING and describe(default, results_only=True) == described
