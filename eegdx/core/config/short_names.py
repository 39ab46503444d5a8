"""LightningCLI's short names for the Trainer's callbacks and loggers, as in `--trainer.callbacks+ EarlyStopping`."""

import re
from collections.abc import Mapping
from typing import Any

from eegdx.core.config.typed import Typed

_PACKAGES = {"callbacks": "lightning.pytorch.callbacks", "logger": "lightning.pytorch.loggers"}
_CLASS_NAME = re.compile(r"(?!(?i:true|false|none)$)[A-Z]\w*")


def with_packages(trainer: Mapping[str, Any]) -> dict[str, Any]:
    """A `trainer` section in which each of those has its full class path, as a study stores it."""
    return {key: _in(_PACKAGES[key], value) if key in _PACKAGES else value for key, value in trainer.items()}


def short_name(class_path: str) -> str | None:
    """The other name by which a config may have chosen this class."""
    package, _, name = class_path.rpartition(".")
    return name if package in _PACKAGES.values() else None


def _in(package: str, named: Any) -> Any:
    if isinstance(named, Typed) and named.is_list:
        named = named.items()
    if isinstance(named, list | tuple):
        return [_in(package, item) for item in named]
    if isinstance(named, Mapping) and "class_path" in named:
        return {**named, "class_path": _in(package, named["class_path"])}
    if isinstance(named, str) and _CLASS_NAME.fullmatch(named):
        return type(named)(f"{package}.{named}")  # The type tells whether the text is a stored study's.
    return named
