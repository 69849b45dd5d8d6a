"""Print the test files nearest to what has changed since a commit, for `make quick`."""

import subprocess
import sys
from pathlib import Path

TESTS, PACKAGE = Path("tests"), Path("src/gridnoise_gym")
ALWAYS = TESTS / "test_stored_samples.py"
# These start other programs, or compile code that is never cached.
SLOW = "*_browser.py", "cuda/*", "test_ray.py", "test_own_tasks.py", "test_foreign.py"
# These are the tests of the folders and files outside the package.
ELSEWHERE = {
    "examples": "test_examples.py",
    "pyproject.toml": "test_private_names.py",
}
# These folders have a mirror, but tests in other folders check much of their code.
ALSO = {
    "cli": "experiments/*.py",
    "core": "envs/test_envs.py envs/test_registry.py",
    "people": "suites/*/test_analysis.py",
    "report": "suites/train_test/test_comparisons.py",
}
TOP_LEVEL = "envs/test_envs.py envs/test_registry.py"


def changed_files(base: str) -> list[Path]:
    """Return the files that differ from where this branch left `base`, new ones included."""
    commands = (
        ["diff", "--name-only", "--merge-base", base],
        ["ls-files", "-o", "--exclude-standard"],
    )
    listed = (subprocess.check_output(["git", *command], text=True) for command in commands)
    return [Path(line) for text in listed for line in text.splitlines()]


def tests_near(path: Path) -> list[Path]:
    """Return the test files to run after a change to this file."""
    if path.is_relative_to(TESTS):
        return [path] if path.match("test_*.py") and path.exists() else []
    patterns = ELSEWHERE.get(path.parts[0], "")
    if path.is_relative_to(PACKAGE):
        within = path.relative_to(PACKAGE)
        mirrors = [folder for folder in within.parents[:-1] if (TESTS / folder).is_dir()]
        patterns = f"{mirrors[0]}/**/*.py" if mirrors else TOP_LEVEL
        patterns += " " + ALSO.get(within.parts[0], "")
    found = (test for pattern in patterns.split() for test in TESTS.glob(pattern))
    return [test for test in found if test.match("test_*") and not any(map(test.match, SLOW))]


if __name__ == "__main__":
    print(*sorted({ALWAYS}.union(*map(tests_near, changed_files(sys.argv[1])))))
