import importlib
import sys

import pytest

from eegdx.core.config.sources import source_digest
from eegdx.core.errors import UserError

FILES = {
    "lab/__init__.py": "from .models import Net\n",
    "lab/models.py": """
import numpy as np
from lab import shared
from .base import Base
from .tools import *
WIDTHS = {"a": 1}
WIDTHS.update(b=2)
from numpy import std as spread

def add(width):
    WIDTHS["c"] = width

add(1)

class Net(Base):
    def run(self):  # A comment
        from lone import late
        return np.sum(WIDTHS["b"]) + shared.scale() + starred() + late() + spread(0)

class Other:
    size = 3

if __name__ == "__main__":
    Net().run(4)
""",
    "lab/base.py": "class Base:\n    depth = 5\n\ndef unused():\n    return 6\n",
    "lab/shared.py": "def scale():\n    return 7\n",
    "lab/tools.py": "try:\n    def starred():\n        return 8\nexcept ImportError:\n    pass\n",
    "lone.py": "def late():\n    return 9\n",
}


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] in ("lab", "lone")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        *((old, new, True) for old, new in [("b=2", "b=0"), ("= 5", "= 0"), ("7", "0"), ("8", "0"), ("9", "0")]),
        ("np.sum", "np.max", True),
        ("import std as", "import var as", True),
        ("add(1)", "add(2)", True),
        ("import std as spread", "import std as spread, pi", False),
        *((old, new, False) for old, new in [("A comment", "Other"), ("= 3", "= 0"), ("(4)", "(0)"), ("6", "0")]),
    ],
)
def test_only_code_that_the_class_uses_counts(old, new, counts, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lab").mkdir()
    digests = []
    for change in ((old, old), (old, new)):
        for name, text in FILES.items():
            (tmp_path / name).write_text(text.replace(*change))
        importlib.invalidate_caches()
        forget()
        digests.append(source_digest("lab.Net"))
    forget()
    assert None not in digests and (digests[0] != digests[1]) == counts


def test_code_that_changed_after_it_was_imported_is_refused_until_it_is_reloaded(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lone.py").write_text("class Net:\n    sign = -1\n")
    module, before = importlib.import_module("lone"), source_digest("lone.Net")
    (tmp_path / "lone.py").write_text("class Net:\n    sign = 1\n")
    with pytest.raises(UserError, match="Restart Python"):
        source_digest("lone.Net")
    importlib.reload(module)
    assert source_digest("lone.Net") != before
    forget()


def test_a_class_without_a_file_has_no_digest():
    assert source_digest("nowhere.Net") is None
