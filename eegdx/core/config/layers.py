"""Reads config files and dotted options, and merges them as plain data."""

import io
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import ConstructorError, SafeConstructor

from eegdx.core.config.short_names import with_packages
from eegdx.core.config.typed import Typed
from eegdx.core.config.walk import rebuilt
from eegdx.core.errors import UserError
from eegdx.core.progress import log

_PACKAGE = Path(__file__).parents[2]
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""The built-in configs, which lie inside the package in a wheel and beside it in a checkout."""

MAX_DEPTH, MAX_VALUES = 50, 1_000_000
_BY_SHORT_NAME = ("optimizer", "lr_scheduler", "loss")
"""The keys whose class may be named without its package, as in `--optimizer SGD`."""
_CLASS_LISTS = ("callbacks", "logger", "transforms")
"""The keys of lists of classes. An argument that is set on such a list goes to its last class, as in LightningCLI."""
_QUOTE = "Put a value that starts with one of > ! { [ * & in quotes."


class StoredText(str):
    """Text from a stored study's config. The mark shows what is left of that config once the layers are merged."""


class _Constructor(SafeConstructor):
    def construct_text(self, node: Any) -> Any:
        if node.style in (">", "|") and not node.value:  # As in `bdi: >5`.
            raise ConstructorError(problem="an empty block of text", problem_mark=node.start_mark)
        return self.construct_yaml_str(node)


_Constructor.add_constructor("tag:yaml.org,2002:str", _Constructor.construct_text)
# Settings are stored as JSON, which has no dates.
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_text)


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """A file, or else a shipped config: `starter/trees`, also spelt `configs/starter/trees.yaml`."""
    shipped = re.sub(r"^configs/|\.yaml$", "", Path(name).as_posix())
    for path in (beside / Path(name).expanduser(), SHIPPED / f"{shipped}.yaml"):
        if path.is_file():
            return path
    names = sorted(path.relative_to(SHIPPED).with_suffix("").as_posix() for path in SHIPPED.rglob("*.yaml"))
    raise UserError(f"The config {name} does not exist. Give a YAML file, or a shipped config: {', '.join(names)}.")


def read_config(
    path: Path, is_stored: Callable[[Path], bool], including: tuple[Path, ...] = ()
) -> list[dict[str, Any]]:
    """The layers of a file: those of the configs that it includes, then its own.

    Those of a stored study, and of whatever it includes, hold `StoredText` and cannot set `allow` or `wandb`.
    """
    if path.resolve() in including:
        raise UserError(f"The config {path} includes itself. Take it out of include.")
    content = load_yaml(path.read_bytes(), f"The config {path}")
    if not isinstance(content, dict | None):
        raise UserError(
            f"The config {path} holds no keys. Write lines such as `seed: 0`, with a space after the colon."
        )
    content = content or {}
    names = content.pop("include", None) or []
    layers = []
    for name in _as_list(names):
        included = find_config(str(name), path.parent)
        layers += read_config(included, is_stored, (*including, path.resolve()))
    layers.append(content)
    return [_as_stored(layer) for layer in layers] if is_stored(path) else layers


def read_option(key: str, text: str) -> dict[str, Any]:
    """The layer for `--key text`. Only a mapping, a list with quotes or inner lists, and quoted text are YAML."""
    if text.strip() in ("null", "Null", "NULL", "~", ""):
        return {key: None}
    is_yaml = re.fullmatch(r"""\{(.*:\s.*|".*":.*|\s*)\}|\[.*([\[{"']|:\s).*\]|".*"|'.*'""", text.strip(), re.DOTALL)
    return {key: load_yaml(text, f"The value of --{key}") if is_yaml else Typed(text.strip())}


def check_size(content: Any, what: str) -> None:
    """Refuse a config that is too deep or too large.

    This uses no recursion, and counts a YAML anchor's content at each use.
    """
    pending, count = [(content, 0)], 0
    while pending:
        value, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise _too_deep(what)
        count += 1
        if count > MAX_VALUES:
            raise UserError(f"{what} holds over {MAX_VALUES:,} values, which is the limit. Check its anchors.")
        if isinstance(value, Mapping):
            pending += [(item, depth + 1 + str(key).count(".")) for key, item in value.items()]
        elif isinstance(value, list | tuple):
            pending += [(item, depth + 1) for item in value]


def load_yaml(source: bytes | str, what: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        content = yaml.load(source)
    except RecursionError:
        raise _too_deep(what) from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        if mark is None:
            raise UserError(f"{what} is not UTF-8 text. Save it as UTF-8.") from error
        raise UserError(
            f"{what} is not valid YAML at line {mark.line + 1}: {getattr(error, 'problem', '')}. {_QUOTE}"
        ) from error
    check_size(content, what)
    return content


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
        check_size(layer, "An option")
        for key, value in layer.items():
            for part in reversed(str(key).split(".")):
                value = {part: value}
            result = _merge(result, value)
    return result


def _as_stored(layer: Mapping[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in layer.items() if not re.match(r"(allow|wandb)\b", str(key))}
    tracking = merged([layer]).get("wandb")
    if isinstance(tracking, Mapping) and tracking.get("project"):
        log.warning("A stored config cannot turn on Weights & Biases. Only --wandb.project NAME tracks this run.")
    return dict(rebuilt(kept, lambda part: StoredText(part) if isinstance(part, str) else part))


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
        earlier = _as_class(result.get(key)) if key in _BY_SHORT_NAME else result.get(key)
        if key in _CLASS_LISTS and isinstance(earlier, list) and earlier and _is_arguments(value):
            result[key] = [*earlier[:-1], _merge(_as_class(earlier[-1]), value)]
        else:
            result[key] = _merge(earlier, value)
        if key == "trainer" and isinstance(result[key], Mapping):
            result[key] = with_packages(result[key])
    return result


def _is_arguments(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value) and "class_path" not in value


def _as_class(named: Any) -> Any:
    return {"class_path": named} if isinstance(named, str) else named


def _too_deep(what: str) -> UserError:
    return UserError(
        f"{what} is nested more than {MAX_DEPTH} deep, which is the limit, or has an anchor that contains itself."
    )


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, Typed) and value.is_list:
        return value.items()
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]
