import graphlib

import grimp


def test_no_import_circle_inside_functions_or_for_type_checking_either():
    graph = grimp.build_graph("eegdx", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "eegdx.training.running.runner" in imports["eegdx.training.learners"], "It is imported inside a function."
    assert "eegdx.api" in imports["eegdx"], "It is imported for type checking."
    assert set(graphlib.TopologicalSorter(imports).static_order()) == graph.modules
