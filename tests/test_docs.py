"""The Python in the README and the manual runs as it stands."""

import importlib
import re
import runpy
import shlex

import pytest
import typer
from helpers import ROOT, gridnoise, python
from matplotlib import pyplot

from gridnoise_gym.cli import app

BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = {page.name: "\n".join(BLOCK.findall(page.read_text())) for page in PAGES}
# The README shows a first import, and the others define classes in a user's main script.
IN_A_NEW_PROCESS = "README.md", "own-learner.md", "own-maze-game.md", "own-task.md"


@pytest.mark.parametrize("name", IN_A_NEW_PROCESS)
def test_the_code_of_a_page_runs_in_a_new_process(name, tmp_path):
    assert CODE[name]
    (tmp_path / "page.py").write_text(CODE[name])
    assert python("page.py", cwd=tmp_path).stderr == ""


@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize("name", [n for n in CODE if CODE[n] and n not in IN_A_NEW_PROCESS])
def test_the_code_of_a_page_runs(name, tmp_path, monkeypatch, capfd, caplog):
    # This process knows our ids already. A reader's knows them once the page names the package.
    if making := re.search(r"gym\.make.*", CODE[name]):
        assert "gridnoise_gym" in CODE[name][: making.end()]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text(CODE[name])
    runpy.run_path("page.py", run_name="__main__")
    pyplot.close("all")
    assert (capfd.readouterr().err, caplog.messages) == ("", [])


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manuals_learner_is_the_one_that_is_tested_and_timed():
    shown = BLOCK.findall((ROOT / "docs/own-learner.md").read_text())[0]
    assert shown in (ROOT / "tests/helpers/own_learners.py").read_text()


@pytest.mark.usefixtures("shortcuts")
def test_the_manual_leads_from_an_own_class_to_its_score(tmp_path):
    page = (ROOT / "docs/benchmark.md").read_text()
    (tmp_path / "my_agents.py").write_text(BLOCK.findall(page)[0])
    lines = re.findall(r"^gridnoise (.*results/mine.*)", page, re.MULTILINE)
    run, report = (shlex.split(line, comments=True) for line in lines)
    gridnoise(*run, "--agents", 1, "--set", 'tracks=["robustness"]', cwd=tmp_path)
    assert re.search(r"Mine \(this run\) +1 +-?\d\.\d\d", gridnoise(*report, cwd=tmp_path).stdout)


def test_the_public_names_are_the_documented_ones():
    documented = {}
    rows = re.findall(r"^\| `(\S+)` \| (.*?) \|", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    for module, names in rows:
        documented.setdefault(module, set()).update(re.findall(r"`(\w+)`", names))
    for number, (name, names) in enumerate(documented.items()):
        module = importlib.import_module(name)
        assert all(hasattr(module, each) for each in names)
        assert number >= 7 or set(module.__all__) == names


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_the_commands_of_a_page_have_the_options_that_it_gives(page):
    for line in re.findall(r"(?:^|`|')gridnoise ([a-z][^`#>'\n]*)", page.read_text(), re.MULTILINE):
        command, words = typer.main.get_command(app), line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in each.opts + each.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known, line
