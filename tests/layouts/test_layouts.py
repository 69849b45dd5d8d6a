"""Layout files as people save them, and broken ones."""

import re

import gymnasium as gym
import pytest
from helpers import ROOT, assert_same, rollout

from gridnoise_gym import LayoutError, LayoutWarning
from gridnoise_gym.tasks.pacman import Pacman

CLEAN = "%%%%%%%\n% P o %\n% %%% %\n%.  G.%\n%%%%%%%\n"
SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "crlf converted twice": CLEAN.replace("\n", "\r\r\n").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "no last line end": CLEAN.rstrip().encode(),
    "blank lines around": f"\n  \n{CLEAN}\t\n\n".encode(),
    "trailing spaces": CLEAN.replace("\n", "  \t\n", 3).encode(),
    "indented": "".join(f"    {line}\n" for line in CLEAN.splitlines()).encode(),
    "other case": CLEAN.swapcase().encode(),
    "tabs": CLEAN.replace(" ", "\t").encode(),
    "no-break spaces": CLEAN.replace(" ", "\xa0").encode("cp1252"),
    "numbered ghost": CLEAN.replace("G", "1").encode(),
}


def make(layout, **arguments):
    return gym.make("PacmanNoisy-v3", layout=layout, **arguments)


def trace(layout):
    env = make(layout, mean=0.3, std=0.2, obs_type="grid")
    return [env.reset(seed=0), *rollout(env, 200)]


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_file_gives_the_clean_game(way, tmp_path):
    path = tmp_path / "my board.lay"
    path.write_bytes(SAVED[way])
    assert_same(trace(path), trace(CLEAN))
    assert_same(trace(str(path)), trace(CLEAN))


def test_rows_may_differ_in_length():
    env = make(" %%%\n%%.%%%%%\n%P %\n%%%%", mean=1)
    assert env.unwrapped.n_targets == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n%%%%\n%P.\n%%%%", "line 4, column 3: there is a gap"),
        ("%% %\n%P.%\n%%%%", "line 1, column 3: there is a gap"),
        ("%%%%%%\n%P.%G \n%%%%%%", "line 2, column 5: there is a gap"),
        ("%%%%\n%P.%\n\n%%%%", "line 3, column 2: there is a gap"),
        ("  %%%%%\n  %P#.%\n  %%%%%", "line 2, column 5: unknown character '#'"),
        ("%%%%\n%Po%\n%%%%", "no food"),
        ("%%%%\n%G.%\n%%%%", "exactly one Pacman.*there are 0"),
        ("%%%%%\n%P.P%\n%%%%%", "line 2, column 4: .*there are 2"),
        ("%" * 13 + "\n%P." + "G" * 9 + "%\n" + "%" * 13, "column 12: there are 9 ghosts"),
        (" \n\n", "empty"),
        ("%" * 257 + "\n%P.%\n%%%%", "256 x 256"),
        ("%%%%\n%P.%\n" + "%%%%\n" * 255, "256 x 256"),
        ("%%%%\n%P.%\n%%%%" + "\n" * 2**20, "1 MB"),
        ("%" * 202 + "\n%P." + "G" * 8 + " " * 190 + "%\n" + "%" * 202, r"2\*\*63 poses"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_broken_layout_is_refused_with_its_place(text, message, tmp_path):
    path = tmp_path / "broken.lay"
    path.write_text(text)
    with pytest.raises(LayoutError, match=f"broken.lay.*{message}"):
        make(path)
    with pytest.raises(LayoutError, match=message):
        make(text)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("smallclasic", "Did you mean 'smallClassic'"),
        (".", "neither a file"),
        ("a\0b", "neither"),
        (3, "must be"),
    ],
)
def test_something_that_is_no_layout_is_refused(layout, message):
    with pytest.raises(LayoutError, match=message):
        make(layout)


def test_food_out_of_reach_is_a_warning():
    with pytest.warns(LayoutWarning, match="line 2, column 5: Pacman cannot reach"):
        make("%%%%%%\n%P.%.%\n%%%%%%")


def test_the_largest_board_plays():
    rows = ["%" * 256, "%PGG" + "." * 251 + "%", *["%" + "." * 254 + "%"] * 253, "%" * 256]
    env = make("\n".join(rows), mean=1)
    env.reset(seed=0)
    assert env.unwrapped.n_targets == 2 * (254**2 // 2) ** 3
    assert any(step[-1]["jumped"] for step in rollout(env, 20))


@pytest.mark.filterwarnings("ignore::gridnoise_gym.LayoutWarning")
def test_every_public_layout_plays(data_folder):
    paths = sorted((data_folder / "layouts").glob("*.lay"))
    assert len(paths) == 49
    for path in paths:
        env = make(path, mean=0.3, std=0.1, render_mode="rgb_array")
        env.reset(seed=0)
        steps = rollout(env, 300)
        assert all(env.observation_space.contains(step[0]) for step in steps)
        assert any(step[-1]["jumped"] for step in steps)
        assert env.render().any()
        assert path.stem != "originalClassic" or env.unwrapped.n_targets > 1e11


@pytest.mark.parametrize("name", ["v2", "v3", "v4", "smallClassic"])
def test_the_shipped_boards_are_the_published_ones(name, data_folder):
    assert_same(trace(name), trace(data_folder / "layouts" / f"{name}.lay"))


def test_the_manual_gives_the_most_free_cells_for_each_number_of_ghosts():
    def make(ghosts, free):
        cells = ("P" + "G" * ghosts + ".").ljust(free).ljust(254**2, "%")
        rows = [f"%{cells[at : at + 254]}%" for at in range(0, 254**2, 254)]
        return Pacman("\n".join(["%" * 256, *rows, "%" * 256]))

    row = re.search(r"Free cells, at most.*", (ROOT / "docs/pacman.md").read_text())[0]
    most = [int(cell.replace(",", "")) for cell in re.findall(r"\d[\d,]*", row)]
    for ghosts, free in zip(range(2, 9), [254**2, *most], strict=True):
        assert make(ghosts, free).n_poses == free ** (ghosts + 1)
        with pytest.raises(LayoutError, match=r"2\*\*63 poses"):
            make(ghosts, free + 1) if ghosts > 2 else make(3, free)  # no board is larger
    readme = " ".join((ROOT / "README.md").read_text().split())
    assert f"256 x 256 cells takes 2 ghosts, and 8 ghosts take {most[-1]} free cells" in readme
