"""No modules import each other in a cycle."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import svmtune


def imports_in(node):
    """The names that some code imports when it runs, even if only inside a function."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert node.level == 0
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
        for child in ast.iter_child_nodes(node):
            yield from imports_in(child)


def test_no_modules_import_each_other_in_a_cycle():
    root = Path(svmtune.__file__).parent
    files = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in root.rglob("*.py")
    }
    graph = {}
    for module, path in files.items():
        names = imports_in(ast.parse(path.read_text(encoding="utf-8")))
        graph[module] = {n if n in files else n.rpartition(".")[0] for n in names} & files.keys()
    order = [*TopologicalSorter(graph).static_order()]  # It raises CycleError, with the cycle.
    assert order.index("svmtune.solver.smo") < order.index("svmtune.estimators.tuned")


def test_every_test_file_can_run_alone(pytestconfig):
    """Another test file is found only in the same folder, or on pytest's `pythonpath`."""
    for file in Path(__file__).parent.rglob("*.py"):
        folders = [file.parent, *pytestconfig.getini("pythonpath")]
        for name in re.findall(r"^\s*(?:from|import) (test_\w+)", file.read_text("utf-8"), re.M):
            assert any((folder / f"{name}.py").exists() for folder in folders), (file.name, name)
