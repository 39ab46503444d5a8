"""A learner with some of its settings changed by dotted keys."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from eegdx.core.components import Component
from eegdx.core.errors import UserError
from eegdx.core.settings import Pluggable, parse, public_path
from eegdx.learning.learner import Learner


def overridden(learner: Learner, overrides: Mapping[str, Any]) -> Learner:
    """Keys may leave out `init_args`, and reach into a list by number, as in `steps.0.k`."""
    description: Any = learner
    for key, value in overrides.items():
        description = _with(description, key.split("."), value)
    return parse(Learner, description, "learner")  # type: ignore[type-abstract]


def flattened(overrides: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys, as the command line makes them, mean the same as dotted ones."""
    flat: dict[str, Any] = {}
    for key, value in overrides.items():
        nested = isinstance(value, Mapping) and value and "class_path" not in value
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _with(settings: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return value
    key, opened = path[0], _opened(settings)
    if isinstance(opened, list) and key.isdecimal() and int(key) < len(opened):
        opened[int(key)] = _with(opened[int(key)], path[1:], value)
    elif not isinstance(opened, dict):
        raise UserError(f"A grid or variant cannot set {'.'.join(path)} inside {opened!r}. Check its dotted key.")
    elif "class_path" in opened and key not in ("class_path", "init_args"):
        opened["init_args"] = _with(opened.get("init_args"), path, value)
    else:
        opened[key] = _with(opened.get(key), path[1:], value)
    return opened


def _opened(settings: Any) -> Any:
    """A copy that can be changed, of the outermost level only."""
    if is_dataclass(settings):
        arguments = {field.name: getattr(settings, field.name) for field in fields(settings)}
        chosen = isinstance(settings, Pluggable)
        return {"class_path": public_path(type(settings)), "init_args": arguments} if chosen else arguments
    if isinstance(settings, Component):
        return dict(vars(settings))
    if isinstance(settings, Mapping | None):
        return dict(settings or {})
    return list(settings) if isinstance(settings, list | tuple) else settings
