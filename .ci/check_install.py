"""Install the package as a user would, with only its core dependencies, and use it.

Everything happens in a temporary folder, outside the checkout.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ROOT / "src" / "gridnoise_gym"
_SHORT = "--agents", 2, "--set", "levels=[{std=0.1}]", "--set", "pictures={stages=[1000]}"
# Root writes where it likes, unless it gives that right up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
# For each extra, the tests that use its libraries. Those of CUDA need a GPU.
TESTS_OF_EXTRAS = {
    "analysis": [
        "people/test_reading.py::test_other_kinds_of_file",
        "suites/two_stage/test_models.py"
        "::test_the_regression_is_that_of_single_trials_clustered_by_person",
    ],
    "study": ["study/test_study_server.py"],
    "deep": ["deep"],
    "sb3": ["sb3"],
    "ray": ["experiments/execution/test_ray.py"],
}
_NOT_LOWERED = "gridnoise-gym", "torch"  # another version of torch is gigabytes to download


def run(*command: object, **options: object) -> str:
    """Run a command that must succeed, and return what it prints."""
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def oldest(extra: str | None = None) -> list[str]:
    """Return the core dependencies, or an extra's, each pinned to its lower bound."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["optional-dependencies"][extra] if extra else project["dependencies"]
    return [each.replace(">=", "==") for each in wanted if not each.startswith(_NOT_LOWERED)]


def install(folder: Path, source: str, pins: list[str]) -> Path:
    """Install the package into a new environment, and return its folder of programs."""
    if source == "wheel":
        run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    wanted = next(folder.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    run(*PIP, "--python", folder / "env/bin/python", "install", "--no-compile", wanted, *pins)
    return folder / "env/bin"


def files_in(package: Path) -> set[Path]:
    """Return the paths of the files in a copy of the package, without its caches."""
    paths = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in paths if path.is_file()}


def check(folder: Path, programs: Path, short: bool) -> None:
    """Use the installed package."""
    (installed,) = folder.glob("env/lib/*/site-packages/gridnoise_gym")
    missing = files_in(PACKAGE) - files_in(installed)
    assert not missing, f"The package lacks {missing}"
    home, work = folder / "home", folder / "work"
    home.mkdir()
    work.mkdir()
    options = {"cwd": work, "env": {"PATH": os.environ["PATH"], "HOME": str(home)}}
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    python = [programs / "python", "-W", "error", "-c"]

    print("Two processes compile at once, and a third reads what they stored", flush=True)
    racing = [
        subprocess.Popen([*python, example], stdout=subprocess.PIPE, text=True, **options)
        for _ in range(2)
    ]
    printed = {process.communicate()[0] for process in racing}
    assert [process.returncode for process in racing] == [0] * 2
    assert printed == {run(*python, example, **options)}
    stored = list(installed.rglob("*.nb[ci]"))
    assert stored

    print("What needs an extra names it", flush=True)
    in_cuda = "import gymnasium as g; g.make_vec('gridnoise_gym:PongNoisy-v0', 2, device='cuda')"
    for extra, command in {
        "sb3": [*python, "import gridnoise_gym.sb3"],
        "deep": [*python, "import gridnoise_gym.deep"],
        "jax": [*python, "from gridnoise_gym.jax import make; make('PacmanNoisy-v3')"],
        "cuda1": [*python, in_cuda],
        "ray": [programs / "gridnoise", "run", "zero-shot", "--executor", "ray"],
        "study": [programs / "gridnoise", "play", "PacmanNoisy-v3"],
    }.items():
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert f'pip install ".[{extra}' in done.stderr, done.stderr

    print("The benchmark needs no extra", flush=True)
    part = "--agents", 2, "--set", 'learners=["q_learning"]', "--set", 'tracks=["robustness"]'
    print(run(programs / "gridnoise", "run", "benchmark", *(part if short else ()), **options))
    print(
        run(
            programs / "gridnoise",
            "report",
            "results/benchmark",
            "--beside",
            "baselines",
            **options,
        )
    )

    print("The install is read-only, and there is no folder for a cache", flush=True)
    for path in installed.rglob("*.nb[ci]"):
        path.unlink()
    run("chmod", "-R", "a-w", folder / "env", home)
    try:
        assert subprocess.run([*AS_A_USER, "test", "-w", installed / "kernels"]).returncode == 1
        assert printed == {run(*AS_A_USER, *python, example, **options)}
        experiment = "run", "indoor-training", *(_SHORT if short else ())
        print(run(*AS_A_USER, programs / "gridnoise", *experiment, **options))
        assert (work / "results/indoor-training/report.html").is_file()
        assert not list(installed.rglob("*.nb[ci]"))
    finally:
        run("chmod", "-R", "u+w", folder / "env", home)


def check_extras(folder: Path, programs: Path, extras: list[str]) -> None:
    """Add these extras at their lower bounds, and run the tests that use them."""
    print(f"The lower bounds of the extras hold: {', '.join(extras)}", flush=True)
    wanted = [*oldest(), *(pin for extra in extras for pin in oldest(extra))]
    if {"deep", "sb3"} & set(extras):
        wanted += re.findall(r"^torch==.*", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    tools = "pytest", "hypothesis", "httpx"
    run(*PIP, "--python", programs / "python", "install", "--no-compile", *wanted, *tools)
    tests = [ROOT / "tests" / test for extra in extras for test in TESTS_OF_EXTRAS[extra]]
    pytest = [programs / "python", "-m", "pytest", "--quiet", "-p", "no:cacheprovider"]
    pytest += ["-W", "ignore::DeprecationWarning"]  # old libraries use what newer ones deprecate
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder / "home")}
    subprocess.run([*pytest, *tests], cwd=folder / "work", env=variables, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["wheel", "git"], help="git installs the last commit")
    parser.add_argument("--oldest", action="store_true", help="take the dependencies' lower bounds")
    parser.add_argument("--short", action="store_true", help="run only a little of the experiment")
    parser.add_argument(
        "--extras", nargs="+", choices=TESTS_OF_EXTRAS, help="then test these at their lower bounds"
    )
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        programs = install(folder, chosen.source, oldest() if chosen.oldest else [])
        check(folder, programs, chosen.short)
        if chosen.extras:
            check_extras(folder, programs, chosen.extras)
    print("The install works.")
