"""The reference of the settings, from the dataclasses that hold them and from their docstrings."""

import dataclasses
import functools
import io
import itertools
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import griffe
from ruamel.yaml import YAML

from docs.hooks.markdown import paragraphs, table
from eegdx.core.config.components import Component, import_class
from eegdx.core.config.settings import Pluggable, default_of, describe
from eegdx.core.config.stored_names import STORED_NAMES
from eegdx.study.config import Config

ROOT = Path(__file__).parents[2]
GROUPS = {
    "Models": ("eegdx.tabular.", "eegdx.training.", "eegdx.learning."),
    "Feature families": ("eegdx.features.",),
    "Analyses": ("eegdx.analyses.",),
}
_WORDS = {int: "integer", float: "number", bool: "true or false", str: "text", Path: "path", types.NoneType: "null"}


def study_settings() -> str:
    """A section for the top of a config, and one for each of its parts."""
    parts = [_settings_table(Config)]
    for cls, key in _study_sections().items():
        parts += [f"## `{key}` {{#{_anchor(cls)}}}", _summary(cls), _settings_table(cls)]
    return paragraphs(parts)


def class_settings() -> str:
    """A section for each class that a config can name, and for each group of settings that those share."""
    parts = []
    for title, packages in GROUPS.items():
        parts.append(f"## {title}")
        for cls, path in _named_classes().items():
            if path.startswith(packages):
                parts += [f"### {cls.__name__}", f"`class_path: {path}`", _summary(cls), _settings_table(cls)]
    parts.append("## Parts of these")
    for cls in _parts_of_classes():
        parts += [f"### {cls.__name__}", _summary(cls), _settings_table(cls)]
    return paragraphs(parts)


def shipped_configs() -> str:
    """Each config, with the comment that opens it."""
    rows = []
    for path in sorted((ROOT / "configs").rglob("*.yaml")):
        comment = itertools.takewhile(lambda line: line.startswith("#"), path.read_text().splitlines())
        name = path.relative_to(ROOT / "configs").with_suffix("").as_posix()
        rows.append((f"`{name}`", " ".join(line.removeprefix("#") for line in comment)))
    return table(("Config", "Holds"), rows)


def unexplained() -> list[str]:
    """The classes and settings in the reference that no docstring explains."""
    missing = []
    for cls in [Config, *_study_sections(), *_named_classes(), *_parts_of_classes()]:
        if not _summary(cls):
            missing.append(f"{cls.__module__}.{cls.__name__}")
        fields = [field for field in _fields(cls) if not _meaning(cls, field.name)]
        missing += [f"{cls.__module__}.{cls.__name__}.{field.name}" for field in fields]
    return missing


@functools.cache
def _study_sections() -> dict[type, str]:
    sections: dict[type, str] = {}
    for key, cls in _nested(Config):
        sections.setdefault(cls, key)
    return sections


@functools.cache
def _named_classes() -> dict[type, str]:
    return {import_class(path): path for _, path in sorted(STORED_NAMES.items())}


def _parts_of_classes() -> list[type]:
    parts = {part for cls in _named_classes() for _, part in _nested(cls)}
    return sorted(parts - set(_study_sections()), key=lambda cls: cls.__name__)


def _nested(cls: type, prefix: str = "") -> Iterator[tuple[str, type]]:
    for field in _fields(cls):
        for key, section in _sections_in(get_type_hints(cls)[field.name], prefix + field.name):
            yield key, section
            yield from _nested(section, f"{key}.")


def _sections_in(hint: Any, key: str) -> Iterator[tuple[str, type]]:
    if _is_section(hint):
        yield key, hint
    if get_origin(hint) in (dict, Mapping):
        key += ".NAME"
    for argument in get_args(hint):
        yield from _sections_in(argument, key)


def _is_section(hint: Any) -> bool:
    return isinstance(hint, type) and dataclasses.is_dataclass(hint) and not issubclass(hint, Component | Pluggable)


def _fields(cls: type) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(cls) if field.init]


def _settings_table(cls: type) -> str:
    hints = get_type_hints(cls)
    rows = []
    for field in _fields(cls):
        kind = _kind(hints[field.name])
        rows.append((f"`{field.name}`", _default(field), f"{_meaning(cls, field.name)} *({kind})*"))
    return table(("Setting", "Default", "Meaning"), rows) if rows else "It has no settings."


def _default(field: dataclasses.Field[Any]) -> str:
    value = default_of(field) if _has_default(field) else dataclasses.MISSING
    if value is dataclasses.MISSING:
        return "Required"
    if _is_section(type(value)):
        return _changed_settings(value)
    return f"`{_yaml(_shortened(describe(value)))}`"


def _has_default(field: dataclasses.Field[Any]) -> bool:
    return not (field.default is field.default_factory is dataclasses.MISSING)


def _changed_settings(section: Any) -> str:
    """How a section's default here differs from the defaults in its own table."""
    changed = {
        field.name: describe(getattr(section, field.name))
        for field in _fields(type(section))
        if not _has_default(field) or getattr(section, field.name) != default_of(field)
    }
    return f"`{_yaml(changed)}`" if changed else ""


def _shortened(value: Any) -> Any:
    """A class stands for itself: its own arguments are in its own section, and in `--print_config`."""
    if isinstance(value, list):
        return [_shortened(item) for item in value]
    if isinstance(value, dict):
        return value.get("class_path") or {key: _shortened(item) for key, item in value.items()}
    return value


def _yaml(value: Any) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style = True
    writer.sort_base_mapping_type_on_output = False
    writer.dump([value], text)
    return text.getvalue().strip()[1:-1]


def _kind(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return _either(f"`{_yaml(value)}`" for value in arguments)
    if origin in (Union, types.UnionType):
        return _either(map(_kind, arguments))
    if origin in (tuple, list, Sequence):
        choices = [argument for argument in arguments if get_origin(argument) is Literal]
        return f"list of {_kind(choices[0])}" if choices else "list"
    if origin in (dict, Mapping):
        sections = [_kind(section) for _, section in _sections_in(hint, "")]
        return f"mapping of names to {sections[0]}" if sections else "mapping"
    if _is_section(hint):
        return _link(hint)
    if isinstance(hint, type) and issubclass(hint, Component | Pluggable):
        return "class"
    return _WORDS.get(hint, "any value")


def _either(kinds: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(kinds))


def _link(section: type) -> str:
    if section in _study_sections():
        return f"[these settings](settings.md#{_anchor(section)})"
    return f"[these settings](classes.md#{section.__name__.lower()})"


def _anchor(section: type) -> str:
    return _study_sections()[section].removesuffix(".NAME").replace(".NAME", "").replace(".", "")


def _summary(cls: type) -> str:
    return paragraphs(_docstring_sections(cls, "text"))


def _meaning(cls: type, name: str) -> str:
    """From the docstring under the field, or from `Args`, in the nearest class that has either."""
    for owner in cls.__mro__:
        if not owner.__module__.startswith("eegdx."):
            continue
        attribute = _source_of(owner).members.get(name)
        if attribute is not None and attribute.docstring:
            return attribute.docstring.value
        for parameter in itertools.chain(*_docstring_sections(owner, "parameters")):
            if parameter.name == name:
                return parameter.description
    return ""


def _docstring_sections(cls: type, kind: str) -> list[Any]:
    docstring = _source_of(cls).docstring
    sections = docstring.parse("google", warnings=False) if docstring else []
    return [section.value for section in sections if section.kind.value == kind]


def _source_of(cls: type) -> griffe.Class:
    return _package()[f"{cls.__module__}.{cls.__qualname__}".removeprefix("eegdx.")]


@functools.cache
def _package() -> griffe.Module:
    return griffe.load("eegdx", search_paths=[ROOT], allow_inspection=False)
