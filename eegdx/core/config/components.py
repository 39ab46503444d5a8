"""Classes that a config names by `class_path`."""

import importlib
import inspect
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

from jsonargparse import ArgumentParser

from eegdx.core.config.trust import limits_on
from eegdx.core.config.walk import rebuilt
from eegdx.core.errors import UserError

MODEL_PACKAGES = ("sklearn", "xgboost", "braindecode.models", "braindecode.modules", "torch.nn")
"""Packages whose estimators and networks are safe to build from a stored study."""
_TRAINING_PACKAGES = ("lightning.pytorch.callbacks", "torch.optim", "braindecode.augmentation")
"""Packages whose own classes are all safe to build from one."""

_allowed: ContextVar[Collection[str] | None] = ContextVar("allowed", default=None)


@dataclass(init=False, repr=False)
class Component:
    """A recipe for a network, an estimator or a callback, so that every fit builds a new one.

    `init_args` holds plain data; a mapping with a `class_path` inside it is built too.
    """

    class_path: str
    init_args: dict[str, Any]

    def __init__(self, class_path: str, init_args: Mapping[str, Any] | None = None) -> None:
        self.class_path = class_path
        self.init_args = dict(init_args or {})

    @classmethod
    def parse(cls, spec: Any) -> Self:
        if isinstance(spec, str):
            return cls(spec)
        match spec:
            case {"class_path": str(), **rest} if set(rest) <= {"init_args"}:
                if isinstance(rest.get("init_args"), Mapping | None):
                    return cls(**spec)
        raise ValueError(f"expected the keys class_path and init_args, got {spec}")

    @property
    def cls(self) -> type[Any]:
        return import_class(self.class_path)

    def accepts(self, name: str) -> bool:
        return name in inspect.signature(self.cls).parameters

    def check(self, base: type[Any] = object) -> None:
        """Refuse a class of the wrong kind, and arguments that its constructor does not have."""
        if not issubclass(self.cls, base):
            raise UserError(f"class_path {self.class_path} is not a {base.__name__}. Name a subclass of it.")
        if unknown := [name for name in self.init_args if not self.accepts(name)]:
            # jsonargparse follows **kwargs up to the parent classes, which inspect does not.
            parser = ArgumentParser(exit_on_error=False)
            known = parser.add_class_arguments(self.cls, fail_untyped=False)
            if unknown := [name for name in unknown if name not in known]:
                raise UserError(f"{self.class_path} has no argument {unknown[0]!r}. It takes: {', '.join(known)}.")

    def build(self, **runtime: Any) -> Any:
        """Build a new instance.

        `runtime` holds arguments that only the study knows, such as `n_chans`. Those in `init_args` override them.
        """
        try:
            return self.cls(**runtime | rebuilt(deepcopy(self.init_args), _built))
        except (TypeError, ValueError) as error:
            raise UserError(f"{self.class_path} cannot be built from init_args {self.init_args}: {error}") from error

    def describe(self) -> dict[str, Any]:
        """The class path and arguments.

        The defaults of eegdx's own classes are filled in, so that changing a default later does not change a stored
        study.
        """
        defaults = {}
        if self.class_path.startswith("eegdx."):
            parameters = inspect.signature(self.cls).parameters.values()
            defaults = {p.name: p.default for p in parameters if isinstance(p.default, int | float | str | tuple)}
        return {"class_path": self.class_path, "init_args": defaults | self.init_args}

    def __hash__(self) -> int:
        return hash(self.class_path)

    def __repr__(self) -> str:
        return f"Component({self.class_path!r}, {self.init_args!r})"


@contextmanager
def only_from(packages: Collection[str]) -> Iterator[None]:
    """While a stored study is in use, refuse classes other than ours, well-known models and those of `packages`."""
    token = _allowed.set(packages)
    try:
        yield
    finally:
        _allowed.reset(token)


def is_allowed(name: str) -> bool:
    """Whether the user has allowed this name, as with `--allow`."""
    return name in (_allowed.get() or ())


def check_trusted(class_path: str) -> None:
    """Refuse a stored study's class by its name alone, without importing anything."""
    module = class_path.rpartition(".")[0]
    for trusted in _trusted_packages(class_path):
        if not _inside(module, (*trusted, *MODEL_PACKAGES)):
            raise _not_allowed(class_path, module)


def import_class(class_path: str) -> type[Any]:
    check_trusted(class_path)
    module, _, name = class_path.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"class_path {class_path} cannot be imported ({error}). "
            "Give it as package.module.Class, installed or on PYTHONPATH."
        ) from error
    if not isinstance(found, type):
        raise UserError(f"class_path {class_path} is not a class.")
    # A module also holds the classes that it has imported from elsewhere.
    if not all(_inside(found.__module__, trusted) for trusted in _trusted_packages(class_path)):
        is_model = hasattr(found, "get_params") or hasattr(found, "forward")
        if not (is_model and _inside(found.__module__, MODEL_PACKAGES)):
            raise _not_allowed(class_path, found.__module__)
    return found


def _trusted_packages(class_path: str) -> list[tuple[str, ...]]:
    """For each limit that holds for this class, the packages that it may be from. The user's own class has none."""
    limits = [_allowed.get(), *limits_on(class_path)]
    return [("eegdx", *_TRAINING_PACKAGES, *allowed) for allowed in limits if allowed is not None]


def _inside(module: str, packages: Collection[str]) -> bool:
    return "__main__" not in module.split(".")[1:] and any(f"{module}.".startswith(f"{p}.") for p in packages)


def _not_allowed(class_path: str, module: str) -> UserError:
    package = module.partition(".")[0]
    return UserError(
        f"The study names the class {class_path}, and loading it would run code from {package}. "
        f"If you trust that, add --allow {package}."
    )


def _built(part: Any) -> Any:
    return Component.parse(part).build() if isinstance(part, Mapping) and "class_path" in part else part
