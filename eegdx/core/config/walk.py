"""Walks through nested settings: dataclasses, mappings, lists and tuples."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any


def parts(value: Any) -> dict[Any, Any]:
    """The items directly inside a value, by field name, key or index."""
    if _is_instance(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    return dict(enumerate(value)) if isinstance(value, list | tuple) else {}


def rebuilt(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to `value` and to everything inside it, innermost first. Unchanged parts are not copied."""
    before = parts(value)
    changed = {key: new for key, part in before.items() if (new := rebuilt(part, change)) is not part}
    if changed and _is_instance(value):
        value = dataclasses.replace(value, **changed)
    elif changed:
        value = type(value)((before | changed).values()) if isinstance(value, list | tuple) else before | changed
    return change(value)


def without_keys(described: Any, unwanted: Callable[[str], bool]) -> Any:
    def drop(part: Any) -> Any:
        return {k: v for k, v in part.items() if not unwanted(str(k))} if isinstance(part, Mapping) else part

    return rebuilt(described, drop)


def dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as dotted ones. A mapping with a `class_path` is one value, and stays whole."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping) and value and "class_path" not in value
        flat |= dotted(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _is_instance(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)
