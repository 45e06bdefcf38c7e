"""The direction of imports, and agreement of the declared dependencies with the imported ones."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

# A package may import only from lower layers, so the packages of one layer are independent of each other.
LAYERS = [
    {"app", "pages"},
    {"ui", "cli"},
    {"export", "evaluation", "resampler"},
    {"synthesizer"},
    {"fitted_state"},
    {"boost", "differential_privacy", "similar"},
    {"ctbert", "descriptions"},
    {"generators"},
    {"training"},
    {"sampling", "copula"},
    {"model", "table"},
    {"serialization"},
    {"errors", "progress", "formatting", "resources"},
]
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}


def list_imported_names(path):
    """Yield the dotted name of everything that `path` imports, inside functions and for type checking too."""
    source = path.read_text(encoding="utf-8")
    yield from re.findall(r'import_module\(f?"(?!ctsyn_core)(\w+)', source)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def get_package(module):
    return module.removeprefix("ctsyn_core.").partition(".")[0]


@pytest.fixture(scope="module")
def imports():
    """Map each module of the product to the names that it imports. The lazy top-level exports are omitted."""
    paths = {ROOT / "app.py", *ROOT.glob("pages/*.py"), *ROOT.glob("ctsyn_core/**/*.py")}
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): set(list_imported_names(path))
        for path in paths - {ROOT / "ctsyn_core/__init__.py"}
    }


@pytest.fixture(scope="module")
def import_graph(imports):
    """Map each module of the product to the modules of the product that it imports."""
    return {
        module: {name if name in imports else name.rpartition(".")[0] for name in names} & imports.keys()
        for module, names in imports.items()
    }


def test_imports_point_to_lower_layers(import_graph):
    upward_imports = {
        f"{importer} imports {imported}"
        for importer, modules in import_graph.items()
        for imported in modules
        if get_package(imported) != get_package(importer)
        and DEPTH[get_package(imported)] <= DEPTH[get_package(importer)]
    }
    assert upward_imports == set()


def test_imports_have_no_cycle(import_graph):
    assert set(TopologicalSorter(import_graph).static_order()) == import_graph.keys()


def test_libraries_stay_in_their_layers(imports):
    def find_importers(library):
        return {get_package(module) for module, names in imports.items() if library in map(get_package, names)}

    assert find_importers("streamlit") <= {"app", "pages", "ui"}
    assert not find_importers("torch") & {"table", "sampling"}
    assert "model" not in find_importers("pandas")


def test_declared_dependencies_equal_imported_libraries(imports):
    libraries = {name.partition(".")[0] for names in imports.values() for name in names}
    distributions = packages_distributions()
    imported = {
        canonicalize_name(distributions.get(library, [library])[0])
        for library in libraries - sys.stdlib_module_names - {"ctsyn_core"}
    }
    declared = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["corpus"]
    assert imported == {canonicalize_name(Requirement(line).name) for line in declared}


@pytest.mark.parametrize("file_name", ["requirements.txt", "requirements-dev.txt"])
def test_every_dependency_is_pinned_within_its_range(file_name):
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / file_name).read_text(), re.MULTILINE))
    requirements = map(Requirement, PROJECT["dependencies"])
    assert [item.name for item in requirements if pins[item.name] not in item.specifier] == []


@pytest.mark.parametrize(
    ("arguments", "slow_libraries"),
    [
        (["--help"], {"torch", "pandas", "numpy"}),
        (["inspect", "examples/penguins.csv"], {"torch", "sklearn", "scipy", "faker", "streamlit"}),
    ],
)
def test_quick_commands_import_no_slow_library(arguments, slow_libraries):
    command = [sys.executable, "-X", "importtime", "-m", "ctsyn_core.cli", *arguments]
    log = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +(\w+)$", log, re.MULTILINE))
    assert "typer" in imported
    assert not imported & slow_libraries
