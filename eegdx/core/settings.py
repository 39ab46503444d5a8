"""Settings are frozen dataclasses: their fields are the config's schema, and they turn into plain data and back."""

import dataclasses
import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from jsonargparse import ArgumentError, ArgumentParser

from eegdx.core.components import Component
from eegdx.core.errors import UserError

Settings = TypeVar("Settings")

EXECUTION = {"execution": True}
"""Field metadata for a setting that changes how work is done and never its result, so it enters no fingerprint."""


class Pluggable:
    """Base of the settings that a config chooses by `class_path`. Its concrete subclasses are frozen dataclasses."""


def describe(value: Any, results_only: bool = False) -> Any:
    """Settings as the plain data that a config holds."""
    if isinstance(value, Component):
        return describe(value.describe())
    if dataclasses.is_dataclass(value):
        fields = [f for f in dataclasses.fields(value) if not (results_only and f.metadata.get("execution"))]
        arguments = {f.name: describe(getattr(value, f.name), results_only) for f in fields}
        if isinstance(value, Pluggable):
            return {"class_path": public_path(type(value)), "init_args": arguments}
        return arguments
    if isinstance(value, Mapping):
        return {key: describe(item, results_only) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item, results_only) for item in value]
    return str(value) if isinstance(value, Path) else value


def parse(kind: type[Settings], description: Any, key: str = "settings") -> Settings:
    """The inverse of `describe`, which refuses unknown keys and wrong types."""
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument(f"--{key}", type=kind)
    try:
        settings: Settings = parser.instantiate(parser.parse_object({key: description}))[key]
    except ArgumentError as error:
        raise UserError(str(error)) from error
    return settings


def public_path(cls: type[Any]) -> str:
    """The shortest import path of a class. Stored studies hold it, so classes can move inside their package."""
    parts = cls.__module__.split(".")
    for length in range(1, len(parts)):
        package = ".".join(parts[:length])
        if getattr(importlib.import_module(package), cls.__name__, None) is cls:
            return f"{package}.{cls.__name__}"
    return f"{cls.__module__}.{cls.__name__}"
