"""The source has no import circle. Imports inside functions and for type checkers count too."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_depends_on_itself():
    graph = grimp.build_graph("cil_runtime", "cil_operator", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # A circle raises CycleError, which lists its modules.
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("cil_runtime.api.base") < order.index("cil_operator.controller")
