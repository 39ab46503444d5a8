"""A digest of the code behind a user's class, so that no result of an earlier version passes for its own.

It follows names: the class, what it uses in its module, and on through the user's other modules. Comments, layout and
unrelated definitions do not count. No module is run, except for the packages that hold them.
"""

import ast
import sys
from collections.abc import Iterator
from importlib.util import find_spec, resolve_name
from pathlib import Path

from eegdx.core.components import MODEL_PACKAGES
from eegdx.core.files import digest

_LIBRARIES = {"eegdx", "lightning", *(package.partition(".")[0] for package in MODEL_PACKAGES)}
_EVERYTHING = "*"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
Use = tuple[str, str]
"""A module, and a name in it."""


def is_plugged_in(class_path: str) -> bool:
    return class_path.partition(".")[0] not in _LIBRARIES


def source_digest(class_path: str) -> str | None:
    """None for a class without a file, as in a notebook."""
    module, _, name = class_path.rpartition(".")
    package, modules = module.partition(".")[0], dict[str, _Module | None]()
    pending, seen, code = [(module, name)], set[Use](), set[str]()
    while pending:
        seen.add(use := pending.pop())
        if use[0] not in modules:
            modules[use[0]] = _Module.find(use[0], package)
        if found := modules[use[0]]:
            statements = found.statements_of(use[1])
            code |= {ast.unparse(each) for each in statements if not isinstance(each, ast.Import | ast.ImportFrom)}
            pending += {other for each in statements for other in found.uses(each, use[1])} - seen
    return digest(sorted(code)) if code else None


class _Module:
    def __init__(self, name: str, file: Path) -> None:
        self.name, self.package = name, name if file.stem == "__init__" else name.rpartition(".")[0]
        body = ast.parse(file.read_bytes()).body
        self.body = [each for each in body if not (isinstance(each, ast.If) and "__main__" in ast.unparse(each.test))]
        self.bound = [_bound(each) for each in self.body]

    @classmethod
    def find(cls, name: str, own_package: str) -> "_Module | None":
        """None for a library: what is installed beside the class's own package."""
        top = name.partition(".")[0]
        if top != own_package and (top in _LIBRARIES or top in sys.stdlib_module_names or _is_installed(top)):
            return None
        file = _file_of(name)
        return cls(name, file) if file and file.suffix == ".py" and file.is_file() else None

    def statements_of(self, name: str) -> list[ast.stmt]:
        pairs = zip(self.body, self.bound, strict=True)
        return [each for each, bound in pairs if name == _EVERYTHING or bound & {name, _EVERYTHING}]

    def uses(self, statement: ast.stmt, wanted: str) -> Iterator[Use]:
        """Of an import at the top of the module, only the `wanted` name is followed."""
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
    parts = [child for child in ast.iter_child_nodes(statement) if isinstance(child, ast.stmt | ast.excepthandler)]
    return {name for part in parts for name in _bound(part)}  # type: ignore[arg-type]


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
