"""The reference explains all that a user can set."""

import inspect

import pytest

import eegdx.models
import eegdx.tabular
from docs.hooks.settings import unexplained
from eegdx.cli.parser import command_parsers
from tests.running import ROOT

FILLED_IN = {"n_chans", "n_outputs", "n_times", "sfreq"}
SELECTORS = [name for name in eegdx.tabular.__all__ if name.endswith(("Selector", "Components"))]


def test_every_class_and_setting_is_explained():
    assert unexplained() == []


@pytest.mark.parametrize(("package", "names"), [(eegdx.models, eegdx.models.__all__), (eegdx.tabular, SELECTORS)])
def test_networks_and_selectors_are_listed_and_explain_their_arguments(package, names):
    page = (ROOT / "docs/reference/python.md").read_text()
    assert len(names) >= 5
    for name in names:
        cls = getattr(package, name)
        arguments = set(inspect.signature(cls.__init__).parameters) - {"self", *FILLED_IN}
        assert [argument for argument in arguments if f" {argument}: " not in cls.__doc__] == [], name
        assert f".{name}\n" in page


def test_every_argument_of_a_command_has_help():
    parsers = command_parsers()
    assert [(name, action.dest) for name in parsers for action in parsers[name]._actions if not action.help] == []


def test_every_shipped_config_opens_with_a_comment():
    configs = list(ROOT.glob("configs/**/*.yaml"))
    assert configs
    assert [path.name for path in configs if not path.read_text().startswith("# ")] == []
