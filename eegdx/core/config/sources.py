"""A digest of the code of a user's class, so that its results are not taken for current ones once it has changed.

The digest covers the class and every definition that it uses, in its own module and in the user's other modules.
Comments, layout and unrelated definitions are ignored. No module is run, except for the packages that hold them.
"""

import ast
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec, resolve_name
from pathlib import Path

from eegdx.core.config.components import MODEL_PACKAGES, check_trusted
from eegdx.core.errors import UserError
from eegdx.core.io.files import digest

_LIBRARIES = {"eegdx", "lightning", "timm", *(package.partition(".")[0] for package in MODEL_PACKAGES)}
_EVERYTHING = "*"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
Use = tuple[str, str]
"""A module, and a name in it."""
Reader = Callable[[str, Path], bytes]
_IMPORTED: dict[str, tuple[object, bytes]] = {}


def is_plugged_in(class_path: str) -> bool:
    return class_path.partition(".")[0] not in _LIBRARIES


def source_digest(class_path: str, whole_modules: bool = False) -> str | None:
    """A digest of a class's code, or None if it has no file, as in a notebook.

    With `whole_modules`, any edit to the modules counts. That suits a cache, where a false alarm costs little.
    """
    check_trusted(class_path)  # Finding a module runs the packages that hold it.
    edited = []

    def on_disk(name: str, file: Path) -> bytes:
        source = file.read_bytes()
        edited.append(source != _as_imported(name, file))
        return source

    key = _digest(class_path, whole_modules, on_disk)
    if any(edited) and key != _digest(class_path, whole_modules, _as_imported):
        raise UserError(
            f"The code of {class_path} has changed since Python imported it, so the old code would run. "
            "Restart Python, or reload the modules that you changed."
        )
    return key


def _as_imported(name: str, file: Path) -> bytes:
    if (module := sys.modules.get(name)) is None:
        return file.read_bytes()
    if name not in _IMPORTED or _IMPORTED[name][0] is not module.__spec__:  # Reloading makes a new one.
        _IMPORTED[name] = module.__spec__, file.read_bytes()
    return _IMPORTED[name][1]


def _digest(class_path: str, whole_modules: bool, read: Reader) -> str | None:
    module, _, name = class_path.rpartition(".")
    package, modules = module.partition(".")[0], dict[str, _Module | None]()
    pending, seen, code = [(module, name)], set[Use](), dict[tuple[str, int, str], str]()
    while pending:
        where, wanted = pending.pop()
        wanted = _EVERYTHING if whole_modules else wanted
        if (where, wanted) in seen:
            continue
        seen.add((where, wanted))
        if where not in modules:
            modules[where] = _Module.find(where, package, read)
        parsed = modules[where]
        if parsed is None:
            continue
        for statement in parsed.statements_of(wanted):
            uses = set(parsed.uses(statement, wanted))
            pending += uses
            if isinstance(statement, ast.Import | ast.ImportFrom) and not whole_modules:
                code[where, statement.lineno, wanted] = str(sorted(uses))  # Of an import, only what is used counts.
            else:
                code[where, statement.lineno, ""] = ast.unparse(statement)
    return digest([code[place] for place in sorted(code)]) if code else None


class _Module:
    def __init__(self, name: str, file: Path, source: bytes) -> None:
        self.name, self.package = name, name if file.stem == "__init__" else name.rpartition(".")[0]
        self.body = ast.parse(source).body
        functions = {part.name for part in self.body if isinstance(part, ast.FunctionDef)}
        self.bound = [_bound(part) | ({_EVERYTHING} if _calls(part, functions) else set()) for part in self.body]

    @classmethod
    def find(cls, name: str, own_package: str, read: Reader) -> "_Module | None":
        """The parsed module, or None for an installed library other than the class's own package."""
        top = name.partition(".")[0]
        if top != own_package and (top in _LIBRARIES or top in sys.stdlib_module_names or _is_installed(top)):
            return None
        file = _file_of(name)
        return cls(name, file, read(name, file)) if file and file.suffix == ".py" and file.is_file() else None

    def statements_of(self, name: str) -> list[ast.stmt]:
        pairs = zip(self.body, self.bound, strict=True)
        return [part for part, bound in pairs if name == _EVERYTHING or bound & {name, _EVERYTHING}]

    def uses(self, statement: ast.stmt, wanted: str) -> Iterator[Use]:
        """The names that a statement uses.

        For an import at the top of the module, only the `wanted` name is followed.
        """
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                yield self.name, node.id
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    if node is not statement or wanted in (_EVERYTHING, _binding(alias)) or alias.name == "*":
                        yield from self._imported(node, alias, wanted)

    def _imported(self, node: ast.Import | ast.ImportFrom, alias: ast.alias, wanted: str) -> list[Use]:
        if isinstance(node, ast.Import):
            return [(alias.name, _EVERYTHING)]
        if node.level and not self.package:
            return []
        source = resolve_name("." * node.level + (node.module or ""), self.package)
        return (
            [(source, wanted)] if alias.name == "*" else [(source, alias.name), (f"{source}.{alias.name}", _EVERYTHING)]
        )


def _bound(statement: ast.stmt) -> set[str]:
    """The names that a statement at the top of a module defines or may change, as `BANDS.update(...)` does."""
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {_binding(alias) for alias in statement.names}
    if isinstance(statement, ast.Assign):
        return {node.id for target in statement.targets for node in ast.walk(target) if isinstance(node, ast.Name)}
    if isinstance(statement, ast.AnnAssign | ast.AugAssign):
        return {node.id for node in ast.walk(statement.target) if isinstance(node, ast.Name)}
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        changed = ast.walk(call.func) if isinstance(call.func, ast.Attribute) else ()
        return {node.id for node in changed if isinstance(node, ast.Name)}
    if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
        return {name for part in statement.body if isinstance(part, ast.Assign) for name in _bound(part)}
    parts = [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.stmt | ast.excepthandler)]
    return {name for part in parts for name in _bound(part)}  # type: ignore[arg-type]


def _calls(statement: ast.stmt, functions: set[str]) -> bool:
    """Whether it calls one of the module's own functions, or is decorated by one, and so could change anything."""
    callers = [statement.value] if isinstance(statement, ast.Expr) else getattr(statement, "decorator_list", [])
    return any(isinstance(node, ast.Name) and node.id in functions for part in callers for node in ast.walk(part))


def _binding(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _file_of(module: str) -> Path | None:
    parent = module.rpartition(".")[0]
    if parent and (file := _file_of(parent)) and file.stem != "__init__":
        return None
    try:
        origin = getattr(sys.modules.get(module), "__file__", None) or getattr(find_spec(module), "origin", None)
    except (ImportError, ValueError):
        return None
    return Path(origin) if origin else None


def _is_installed(package: str) -> bool:
    file = _file_of(package)
    return file is not None and bool({"site-packages", "dist-packages"} & set(file.parts))
