"""Each documented limit from both sides, in a process whose memory is capped."""

import sys

import pytest
from helpers import python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")

SETUP = """
import pathlib, resource
resource.setrlimit(resource.RLIMIT_AS, (GIGABYTES * 2**30,) * 2)
import gymnasium as gym, pytest, gridnoise_gym as gn

def board(width, height, movers="PG", food=1):
    cells = (movers + "." * food).ljust((width - 2) * (height - 2))
    rows = ["%" + cells[at : at + width - 2] + "%" for at in range(0, len(cells), width - 2)]
    return "\\n".join(["%" * width, *rows, "%" * width])

def play(layout, **arguments):
    env = gym.make("PacmanNoisy-v3", layout=layout, mean=1, **arguments)
    env.reset(seed=0)
    assert all(env.step(step % 4)[0] in env.observation_space for step in range(20))
    return env

def refused(message):
    return pytest.raises(gn.GridnoiseError, match=message)
"""

LAYOUTS = """
path = pathlib.Path("board.lay")
path.write_text(board(5, 4).ljust(2**20, "\\n"))
play(path), play(path.read_text())
path.write_text(path.read_text() + "\\n")
for layout in (path, path.read_text()):
    with refused("1 MB"):
        play(layout)

play(board(256, 256, food=254**2 - 2), obs_type="grid")
for size in ((257, 256), (256, 257)):
    with refused("256 x 256"):
        play(board(*size))

# Nine movers on 127 cells have 127**9 poses, just under 2**63; on 128 cells, exactly that.
assert play(board(129, 3, "P" + "G" * 8), support="all").unwrapped.n_targets == 127**9
with refused("2\\\\*\\\\*63 poses"):
    play(board(130, 3, "P" + "G" * 8))
with refused("8 is the limit"):
    play(board(20, 3, "P" + "G" * 9))
"""

STATES = """
# Two movers on 250 cells, and five food: 250**2 * 2**5 states.
largest = board(27, 12, food=5)
assert play(largest, obs_type="index").observation_space.n == 2_000_000
assert gn.MDP.from_env(play(largest)).row(1_999_999, 0).sum() == pytest.approx(1)
assert play(largest, support="states").unwrapped.n_targets > 100_000
larger, huge = board(253, 3, food=5), board(256, 256, food=900)
for layout, limit in ((largest, {"max_states": 1_999_999}), (larger, {}), (huge, {})):
    for arguments in ({"obs_type": "index"}, {"support": "states"}):
        with refused("What still works"):
            play(layout, **arguments, **limit)
    with refused("What still works"):
        gn.MDP.from_env(play(layout, std=0.1, **limit))
# Without such noise the factored sweeps take 2**26 values: here 2 * 128**2 * 2**11.
assert gn.MDP.from_env(play(board(18, 18, food=11))).n_states == 2**27
with refused("What still works"):
    gn.MDP.from_env(play(board(18, 18, food=12)))
play(larger, obs_type="index", max_states=251**2 * 2**5)
"""

DATA = """
path, rows = pathlib.Path("data.csv"), 2**18
with path.open("w") as file:
    file.write("subject,trial,choice1,state,choice2,reward,note".ljust(1023) + "\\n")
    for row in range(1, rows):
        choice, state = row // 3 % 2, (row // 3 + (row % 5 == 0)) % 2
        cells = f"s{row // 50_000},{row},{choice},{state},{row // 7 % 2},{row % 2},"
        file.write(cells.ljust(1023, "x") + "\\n")
assert path.stat().st_size == 256 * 2**20
assert gn.analyze_two_stage(path, fit=False, copies="keep").rows == {"used": rows - 1}
with path.open("a") as file:
    file.write("\\n")
with refused("256 MB"):
    gn.analyze_two_stage(path)
path.unlink()
"""


@pytest.mark.parametrize(
    ("code", "gigabytes"), [(LAYOUTS, 2), (STATES, 4), (DATA, 4)], ids=["layout", "states", "data"]
)
def test_a_limit_from_both_sides(code, gigabytes, tmp_path):
    done = python(
        "-c", SETUP.replace("GIGABYTES", str(gigabytes)) + code, cwd=tmp_path, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
