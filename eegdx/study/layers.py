"""Config files and dotted overrides, laid over each other as plain data."""

import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from eegdx.core.errors import UserError

_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""Inside the package in a wheel, and beside it in a checkout."""

_TEXT_KEYS = {"name", "out", "cache", "ckpt_path", "wandb.project", "data.table", "data.target", "data.positive"}
"""Taken as typed, since YAML would cut a path at ` #` and read the class 01 as 1."""


class _DatesAsText(SafeConstructor):
    """Settings are stored as JSON, which has no dates."""


_DatesAsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """A file, or else a shipped config: `starter/trees`, also spelt `configs/starter/trees.yaml`."""
    shipped = re.sub(r"^configs/|\.yaml$", "", Path(name).as_posix())
    for path in (beside / Path(name).expanduser(), SHIPPED / f"{shipped}.yaml"):
        if path.is_file():
            return path
    names = sorted(path.relative_to(SHIPPED).with_suffix("").as_posix() for path in SHIPPED.rglob("*.yaml"))
    raise UserError(f"The config {name} does not exist. Give a YAML file, or a shipped config: {', '.join(names)}.")


def read_config(path: Path, including: tuple[Path, ...] = ()) -> list[dict[str, Any]]:
    """The layers of a file: those of the configs that it includes, then its own."""
    if path.resolve() in including:
        raise UserError(f"The config {path} includes itself. Take it out of include.")
    content = load_yaml(path.read_bytes(), f"The config {path}")
    if not isinstance(content, dict | None):
        raise UserError(
            f"The config {path} holds no keys. Write lines such as `seed: 0`, with a space after the colon."
        )
    content = content or {}
    names = content.pop("include", None) or []
    found = [find_config(str(name), path.parent) for name in (names if isinstance(names, list) else [names])]
    return [*(layer for other in found for layer in read_config(other, (*including, path.resolve()))), content]


def read_option(key: str, text: str) -> dict[str, Any]:
    """The layer for `--key text`."""
    as_typed = (key in _TEXT_KEYS and text != "null") or (key == "data.path" and not re.fullmatch(r"\[.*\]|null", text))
    return {key: text if as_typed else load_yaml(text, f"The value of --{key}")}


def load_yaml(source: bytes | str, what: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _DatesAsText
    try:
        return yaml.load(source)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        if mark is None:
            raise UserError(f"{what} is not UTF-8 text. Save it as UTF-8.") from error
        raise UserError(
            f"{what} is not valid YAML at line {mark.line + 1}: {getattr(error, 'problem', '')}."
        ) from error


def dump_yaml(content: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(content, text)
    return text.getvalue()


def merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Later layers win. A layer's top-level keys may be dotted, and `key+` appends to a list."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            for part in reversed(str(key).split(".")):
                value = {part: value}
            result = _merge(result, value)
    return result


def _merge(under: Any, over: Any) -> Any:
    if not isinstance(over, Mapping):
        return over
    result = dict(under) if isinstance(under, Mapping) else {}
    if isinstance(under, str) and re.fullmatch(r"\w+(\.\w+)+", under):
        result = {"class_path": under}
    if over.get("class_path", result.get("class_path")) != result.get("class_path"):
        result = {}  # Another class takes other arguments.
    chooses_class = "class_path" in result or "class_path" in over
    for key, value in over.items():
        if chooses_class and key not in ("class_path", "init_args"):
            key, value = "init_args", {key: value}
        if isinstance(key, str) and key.endswith("+") and not isinstance(result.get(key), Mapping):
            key, value = key[:-1], [*_as_list(result.get(key[:-1])), *_as_list(value)]
        result[key] = _merge(result.get(key), value)
    return result


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
