"""A stored kernel outlives each edit that cannot reach it, and none that can."""

import ast
import os
import shutil
from importlib.util import resolve_name

import numba
import numpy as np
from helpers import ROOT, python

from gridnoise_gym.kernels import sources, stepping
from gridnoise_gym.tasks.pacman.board import Board

PACKAGE = "gridnoise_gym"
KERNEL = "from gridnoise_gym.kernels.jit import kernel\n{}\n@kernel\ndef run({}): return {}\n"
STUBS = "from gridnoise_gym.kernels import interface as task\n"
CLASS = "from typing import NamedTuple\nclass {}(NamedTuple):\n    n: int\n"
# Each module named `by_...` has a kernel that takes a `1` from one other module, by one route.
TOYS = {
    "__init__": "",
    "unrelated": KERNEL.format("", "", "1"),
    "constant": "VALUE = 1",
    "relay": "def read():\n    from .constant import VALUE\n    return VALUE\nVALUE = read()",
    "by_name": KERNEL.format(
        "from gridnoise_gym.toys.constant import (  # (the)\n    VALUE as V,\n)", "", "V"
    ),
    "by_module": KERNEL.format("from . import constant", "", "constant.VALUE"),
    "by_star": KERNEL.format("from .constant import *", "", "VALUE"),
    "by_relay": KERNEL.format("from ..toys.relay import VALUE", "", "VALUE"),
    "by_package": KERNEL.format("from gridnoise_gym import toys", "", "toys.constant.VALUE"),
    "by_path": KERNEL.format("import os, gridnoise_gym.toys.constant as c", "", "c.VALUE"),
    "plain": "def value(): ...",
    "overloading": "from numba.extending import overload\nfrom .plain import value\n"
    "@overload(value)\ndef _value(): return lambda: 1",
    "by_overload": KERNEL.format("from .plain import value", "", "value()"),
    "classes": CLASS.format("Rules"),
    "factory": STUBS + "def give(cls, value):\n"
    "    task.implements(task.action_number, cls)(lambda rules, action: value)",
    "implementing": "from .classes import Rules\nfrom .factory import give\ngive(Rules, 1)",
    "by_argument": KERNEL.format(STUBS, "rules", "task.action_number(rules, 0)"),
    "by_construction": KERNEL.format(
        STUBS + "from .classes import Rules", "", "task.action_number(Rules(0), 0)"
    ),
}
RUN = """
import importlib, sys
from gridnoise_gym.toys import implementing, overloading
from gridnoise_gym.toys.classes import Rules
{}
for name in sys.argv[1:]:
    run = importlib.import_module("gridnoise_gym.toys." + name).run
    value = run(Rules(0)) if name == "by_argument" else run()
    print(name, value, len(run.stats.cache_hits))
"""
KERNELS = {name for name in TOYS if name.startswith("by_")}


def test_an_edit_recompiles_the_kernels_that_it_reaches_and_no_others(tmp_path):
    toys = tmp_path / PACKAGE / "toys"
    shutil.copytree(ROOT / "src" / PACKAGE, toys.parent, ignore=lambda *_: ["__pycache__"])
    toys.mkdir()
    for name, text in TOYS.items():
        (toys / f"{name}.py").write_text(text)
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kept")}

    def run(meanwhile=""):
        """Returns the kernels that gave the edited value, and those that were compiled."""
        done = python("-B", "-c", RUN.format(meanwhile), *KERNELS, cwd=tmp_path, env=variables)
        rows = [line.split() for line in done.stdout.splitlines()]
        return {n for n, value, _ in rows if value == "2"}, {n for n, _, hit in rows if hit == "0"}

    def edit(name):
        (toys / f"{name}.py").write_text(TOYS[name].replace("1", "2"))

    implemented = {"by_argument", "by_construction"}
    constant = KERNELS - implemented - {"by_overload"}
    whole_packages = {"by_package", "by_path"}
    assert run() == (set(), KERNELS)

    # What a process compiles after an edit is not stored as the version that it began with.
    path = toys / "constant.py"
    assert run(f"open({str(path)!r}, 'w').write('VALUE = 2')") == (constant, constant)
    path.write_text(TOYS["constant"])
    edit("unrelated")
    assert run() == (set(), whole_packages)

    edit("constant")
    assert run() == (constant, constant)
    edit("implementing")
    assert run() == (constant | implemented, implemented | whole_packages)
    edit("overloading")
    assert run() == (KERNELS, KERNELS)


def test_a_step_of_pacman_depends_on_its_rules_and_on_no_other_task():
    reached = sources.reachable_from([stepping.__name__, Board.__module__])
    names = {name.removeprefix(f"{PACKAGE}.") for name in reached}
    assert {"tasks.pacman.rules", "kernels.sampler", "noise", "layouts.parser"} <= names
    assert not {"cli", "tasks.pong", "tasks.planes", "envs.common", "kernels.training"} & names
    assert sources.hash_of_sources(reached)


def test_the_patterns_find_every_import_that_a_parser_does():
    for path in (ROOT / "src" / PACKAGE).rglob("*.py"):
        parts = path.relative_to(ROOT / "src").with_suffix("").parts
        imported = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                imported |= {origin, *(f"{origin}.{alias.name}" for alias in node.names)}
        module = ".".join(parts).removesuffix(".__init__")
        assert imported & sources._TEXTS.keys() <= sources.imports_of(module), module


def test_a_kernel_that_is_given_a_function_is_not_stored():
    kernel = stepping.copy_actions

    def path_for(*arguments):
        return kernel._cache._path((numba.typeof(arguments),), kernel.targetctx.codegen())

    assert path_for(np.zeros(1), 1, None)
    assert path_for(np.zeros(1), kernel) is None
