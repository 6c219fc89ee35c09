"""The rules on who may import what. Each takes the modules of a tree and yields its breaches."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from typing import NamedTuple

# A part may import only from earlier rows. A module belongs to the longest name that fits.
LAYERS = [
    "errors text version",
    "files locations",
    "devices source",
    "definition",
    "selection",
    "execution search store",
    "measure runtime",
    "formats ops tuning",
    "check clblast fleet maintenance onnx recording report",
    "campaigns explain",
    "api",
    "__init__",
    "cli",
    "__main__",
]
ROWS = {part: row for row, parts in enumerate(LAYERS) for part in parts.split()}
# Imports that point to a later row. They are made on first use.
UPWARD = {("tuner.definition.__init__", "tuner.recording.kernel.from_recording")}
HEAVY = ("alembic", "optuna", "pandas", "sqlalchemy")
# Each of the others has one entry for it: a format, an option, or a prefix of kernels' names.
MAY_NAME_CLBLAST = (
    "tuner.clblast",
    "tuner.campaigns",
    "tuner.formats.table",
    "tuner.cli.completion",
    "tuner.cli.recording",
    "tuner.definition.registry",
)
# CLBlast has routines of its own that are called gemm and convgemm.
MAY_NAME_FAMILIES = ("tuner.ops", "tuner.onnx", "tuner.clblast", "tuner.store.upgrading")


class Import(NamedTuple):
    target: str
    """Dotted in full: `from a.b import c` gives a.b.c."""
    bound: str
    runs: bool
    """False under `if TYPE_CHECKING`."""


class Module:
    def __init__(self, name, text):
        self.name, self.tree = name, ast.parse(text)
        self.nodes = list(ast.walk(self.tree))
        self.imports = list(self._imports())

    def _imports(self):
        guards = (n for n in self.nodes if isinstance(n, ast.If) and _is_for_types(n.test))
        for_types = {node for guard in guards for each in guard.body for node in ast.walk(each)}
        for node in self.nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = ""
                if isinstance(node, ast.ImportFrom):
                    relative = "." * node.level + (node.module or "")
                    origin = resolve_name(relative, self.name.rpartition(".")[0]) + "."
                for each in node.names:
                    bound = each.asname or each.name
                    yield Import(origin + each.name, bound, node not in for_types)


def read_modules(root, *folders):
    """By dotted name; a package is `NAME.__init__`."""
    files = (file for folder in folders for file in sorted((root / folder).rglob("*.py")))
    names = {".".join(file.relative_to(root).with_suffix("").parts): file for file in files}
    return {name: Module(name, file.read_text("utf-8")) for name, file in names.items()}


def against_the_layers(modules):
    for module in _inside(modules, "tuner"):
        own = _part(module.name)
        if own is None:
            yield f"{module.name} is in no layer"
            continue
        for target, *_ in module.imports:
            if (module.name, target) in UPWARD:
                continue
            other = _part(target) or "__init__"
            if _is_in(target, "tuner") and other != own and ROWS[other] >= ROWS[own]:
                yield f"{module.name} imports {target}"
            if _is_in(target, "search_spaces", "benchmarks", "tests", "examples"):
                yield f"{module.name} imports {target}"


def cycles(modules):
    """Among modules, by any import. Those for types alone, and inside functions, count too."""
    graph = {
        name: {
            found
            for each in module.imports
            for found in _run_by(each.target, modules)[-1:]
            if found != name
        }
        for name, module in modules.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        yield " imports ".join(reversed(error.args[1]))


def misplaced(modules, pattern, *homes):
    """Texts, other than docstrings, that match `pattern` outside the packages where they belong."""
    for module in _inside(modules, "tuner"):
        docstrings = {node.value for node in module.nodes if isinstance(node, ast.Expr)}
        texts = [
            n.value for n in module.nodes if isinstance(n, ast.Constant) and n not in docstrings
        ]
        for text in (*texts, *(each.target for each in module.imports)):
            if re.search(pattern, str(text)) and not _is_in(module.name, *homes):
                yield f"{module.name} has {text}"


def private_doors(modules, public):
    """`public` has the names that `tuner.definition` offers to anyone's definition."""
    for module in _inside(modules, "search_spaces", "examples"):
        for target, *_ in module.imports:
            is_public = target.removeprefix("tuner.definition.") in public
            is_public |= target == "tuner.ops" and _is_in(module.name, "examples")
            binds_library = _is_in(module.name, "search_spaces.clblast") and _is_in(
                target, "tuner.clblast"
            )
            if target.startswith("tuner.") and not is_public and not binds_library:
                yield f"{module.name} imports {target}"


def named_families(modules, families):
    for module in _inside(modules, "tuner"):
        if not _is_in(module.name, *MAY_NAME_FAMILIES):
            # A family may be called by a common word that is also some dictionary's key.
            keys = {n.slice for n in module.nodes if isinstance(n, ast.Subscript)}
            keys.update(*(n.keys for n in module.nodes if isinstance(n, ast.Dict)))
            texts = {n.value for n in set(module.nodes) - keys if isinstance(n, ast.Constant)}
            yield from (f"{module.name} names {name}" for name in families if name in texts)


def reached_libraries(modules, starts, libraries):
    """By any chain of imports, those inside functions too."""
    queue = [module.name for module in _inside(modules, *starts)]
    for name in queue:
        for target in (each.target for each in modules[name].imports if each.runs):
            if _is_in(target, *libraries):
                yield f"{name} imports {target}"
            queue += [each for each in _run_by(target, modules) if each not in queue]


def borrowed_private_names(modules):
    for module in modules.values():
        targets = [each.target for each in module.imports]
        imported = {each.bound: each.target for each in module.imports}
        for node in module.nodes:
            is_private = isinstance(node, ast.Attribute) and _is_private(node.attr)
            if is_private and (owner := ast.unparse(node.value)) in imported:
                targets.append(f"{imported[owner]}.{node.attr}")
        for target in targets:
            is_ours = _is_in(target, "tuner", "search_spaces", "benchmarks")
            if is_ours and any(map(_is_private, target.split("."))):
                yield f"{module.name} uses {target}"


def _run_by(target, modules):
    """The module and its packages. The top one is left out: it imports on first use."""
    words = target.split(".")
    prefixes = (".".join(words[:count]) for count in range(2, len(words) + 1))
    return [name for each in prefixes for name in (each, f"{each}.__init__") if name in modules]


def _part(name):
    return max((part for part in ROWS if _is_in(name, f"tuner.{part}")), key=len, default=None)


def _inside(modules, *packages):
    return [module for name, module in modules.items() if _is_in(name, *packages)]


def _is_in(name, *packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def _is_private(name):
    return name.startswith("_") and not name.endswith("__")


def _is_for_types(test):
    return isinstance(test, ast.Name) and test.id == "TYPE_CHECKING"
