import importlib
import inspect
import pkgutil

import pytest

import eegdx
from eegdx.core.config.components import import_class
from eegdx.core.config.settings import Pluggable, public_path
from eegdx.core.config.stored_names import STORED_NAMES
from eegdx.tabular import TabularLearner

SELECTORS = ["GranularitySelector", "MarkerSelector", "PrincipalComponents", "SparseSelector", "StabilitySelector"]
COMPONENTS = [
    *(f"eegdx.tabular.{name}" for name in SELECTORS),
    *(f"eegdx.models.{name}" for name in ("CNN1D", "CompactConformer", "EEGConformer", "EEGNet", "FusionHead")),
    *(f"eegdx.training.{name}" for name in ("AgreementCallback", "History", "IntegratedGradientsCallback")),
]
"""Studies store these as their configs spell them."""


def descendants(cls):
    for child in cls.__subclasses__():
        yield child
        yield from descendants(child)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_every_class_that_a_study_can_store_has_a_name_that_imports_it():
    for module in pkgutil.walk_packages(eegdx.__path__, "eegdx."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    ours = {cls for cls in descendants(Pluggable) if cls.__module__.startswith("eegdx.")}
    storable = {cls for cls in ours if not inspect.isabstract(cls) and not cls.__name__.startswith("_")}
    assert {import_class(name) for name in STORED_NAMES.values()} == storable
    for name in COMPONENTS:
        assert import_class(name).__name__ == name.rpartition(".")[2]
    for name in SELECTORS:  # skops stores a class's `__module__`.
        assert import_class(f"eegdx.tabular.selectors.{name}").__module__ == "eegdx.tabular.selectors"


def test_a_class_keeps_its_name_when_its_file_moves(monkeypatch):
    monkeypatch.setattr(TabularLearner, "__module__", "eegdx.core.errors")
    assert public_path(TabularLearner) == "eegdx.tabular.TabularLearner"


def test_a_users_class_of_the_same_name_keeps_its_own_path():
    assert public_path(type("Tuned", (), {"__module__": "mine"})) == "mine.Tuned"
