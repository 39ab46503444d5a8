import ast
import graphlib
from collections import Counter

import grimp

from tests.running import ROOT


def test_no_import_circle_inside_functions_or_for_type_checking_either():
    graph = grimp.build_graph("eegdx", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "eegdx.training.running.runner" in imports["eegdx.training.learners"], "It is imported inside a function."
    assert "eegdx.api" in imports["eegdx"], "It is imported for type checking."
    assert set(graphlib.TopologicalSorter(imports).static_order()) == graph.modules


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "eegdx").rglob("*.py")]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
