"""Estimators on disk, in forms that run no code when they are loaded."""

import importlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from eegdx.core.config.components import Component, import_class
from eegdx.core.config.settings import class_paths, describe
from eegdx.core.config.sources import is_plugged_in
from eegdx.core.errors import UserError
from eegdx.core.io.files import replacing

_PLAIN = {"numpy.dtype", "collections.OrderedDict", "xgboost.core.Booster"}
_CLASS_HOMES = ("sklearn.", "xgboost.sklearn.", "eegdx.tabular.")
_SCORE_HOMES = ("sklearn.feature_selection.", "sklearn.metrics.")


def packages_of(components: Sequence[Component | None]) -> list[str]:
    return sorted({path.partition(".")[0] for path in class_paths(describe(list(components)))})


def save_estimators(path: Path, estimators: list[Any], packages: Collection[str]) -> None:
    import skops.io  # Slow to import, and XGBoost alone does without it.

    with replacing(path) as partial:
        skops.io.dump(estimators, partial)
        _trusted(partial, packages)  # Better to stop at the first fold than to finish a study that cannot be opened.


def save_xgboost(path: Path, estimator: Any) -> None:
    """The file of `save_model`, but written by Python, since XGBoost's own writing hides a full disk."""
    from sklearn.utils import get_tags

    booster = estimator.get_booster()
    booster.set_attr(scikit_learn=json.dumps({"_estimator_type": get_tags(estimator).estimator_type}))
    content = booster.save_raw("ubj")
    booster.set_attr(scikit_learn=None)
    with replacing(path) as partial:
        partial.write_bytes(content)


def load_estimators(path: Path, packages: Collection[str]) -> list[Any]:
    import skops.io

    estimators: list[Any] = skops.io.load(path, trusted=_trusted(path, packages))
    return estimators


def _trusted(path: Path, packages: Collection[str]) -> list[str]:
    import skops.io

    names: list[str] = skops.io.get_untrusted_types(file=path)
    foreign = tuple(f"{package}." for package in packages if is_plugged_in(package))
    if refused := [name for name in names if name not in _PLAIN and not _is_trusted(name, foreign)]:
        raise UserError(
            f"The fitted model holds {', '.join(refused)}, and loading that could run code. A model may hold only "
            "classes of scikit-learn, XGBoost, eegdx.tabular and the packages that its own settings name."
        )
    return names


def _is_trusted(name: str, foreign: tuple[str, ...]) -> bool:
    """A module also offers whatever it imports, so the object itself must say where it is from."""
    module, _, attribute = name.rpartition(".")
    if name.startswith(foreign):
        return f"{import_class(name).__module__}.".startswith(foreign)
    if not name.startswith(_CLASS_HOMES):
        return False
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError):
        return False
    return f"{getattr(found, '__module__', '')}.".startswith(_CLASS_HOMES if isinstance(found, type) else _SCORE_HOMES)
