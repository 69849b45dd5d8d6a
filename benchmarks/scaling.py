"""Draw speed and memory against the number of envs and the size of the board.

Run it as `python -m benchmarks.scaling FILE.png`. Each point is a process of its own.
"""

import json
import statistics
import sys

from benchmarks import envs
from benchmarks.measure import NOISE, process, rate

SIZES = [4**power for power in range(10)]
SIDES = [8, 16, 32, 64, 128, 256]
BOARD_ENVS = 256


def open_board(side: int) -> str:
    """Return the layout of a square Pacman board that is full of food, with two ghosts."""
    rows = [f"%{start.ljust(side - 2, '.')}%" for start in ["P", *[""] * (side - 4), "G.G"]]
    return "\n".join(["%" * side, *rows, "%" * side])


def _point(env_id: str, size: int | None, side: int | None, arguments: dict[str, object]) -> float:
    arguments = arguments | ({"layout": open_board(side)} if side else {})
    load = side * side // 64 if side else 1
    if size is None:
        work = envs.one_env(env_id, 20_000, **arguments)
    else:
        steps = min(max(1_000_000 // (size * load), 4), 2000)
        work = envs.many_envs(env_id, size, steps, **arguments)
    work()
    return statistics.median(rate(work) for _ in range(3))


def _measured(*point: object) -> tuple[float, float]:
    done = process("-m", "benchmarks.scaling", "--point", json.dumps(point))
    return float(done.output), done.megabytes


def draw(path: str) -> None:
    """Measure every point, print it, and draw the four panels."""
    import matplotlib

    from gridnoise_gym.report import plots

    index, grid = (NOISE | {"obs_type": kind} for kind in ("index", "grid"))
    for size, arguments in ((None, NOISE), (64, NOISE), (64, grid), (1, index), (64, index)):
        for side in (None, SIDES[0]) if arguments is not index else (None,):
            _measured(envs.V3, size, side, arguments)  # compiling would add to the memory
    by_size = {
        "v3, index": [_measured(envs.V3, size, None, index) for size in SIZES],
        "v3, vector": [_measured(envs.V3, size, None, NOISE) for size in SIZES],
        "v3, grid": [_measured(envs.V3, size, None, grid) for size in SIZES],
        "CartPole-v1": [_measured("CartPole-v1", size, None, {}) for size in SIZES],
    }
    by_side = {
        "one env, vector": [_measured(envs.V3, None, side, NOISE) for side in SIDES],
        f"{BOARD_ENVS} envs, vector": [_measured(envs.V3, BOARD_ENVS, s, NOISE) for s in SIDES],
        f"{BOARD_ENVS} envs, grid": [_measured(envs.V3, BOARD_ENVS, s, grid) for s in SIDES],
        "FrozenLake-v1, 4 x 4": [_measured("FrozenLake-v1", None, None, {})] * len(SIDES),
    }
    with matplotlib.rc_context(plots.STYLE):
        figure, all_axes = plots.panels(4, 2, (4.4, 2.9), sharey=False)
        for (speed, memory), xs, label, lines in (
            (all_axes[:2], SIZES, "number of envs", by_size),
            (all_axes[2:], SIDES, "side of a board full of food, with two ghosts", by_side),
        ):
            for (name, points), colour in zip(
                lines.items(), [*plots.COLOURS[:3], plots.GREY], strict=True
            ):
                print(name, [(x, round(a), round(b)) for x, (a, b) in zip(xs, points, strict=True)])
                for axes, values in zip((speed, memory), zip(*points, strict=True), strict=True):
                    axes.plot(xs, values, "o-", markersize=3, color=colour, label=name)
                    axes.set(xscale="log", xlabel=label)
                    axes.set_xticks(xs[::3] if xs is SIZES else xs, minor=False)
                    axes.xaxis.set_major_formatter("{x:,.0f}")
                    axes.minorticks_off()
            speed.set(yscale="log", ylabel="steps per second")
            speed.yaxis.set_major_formatter(matplotlib.ticker.EngFormatter(sep=""))
            memory.set(ylim=0, ylabel="peak memory of the process, MB")
            memory.legend()
        figure.savefig(path, dpi=110)


if __name__ == "__main__":
    if sys.argv[1] == "--point":
        print(_point(*json.loads(sys.argv[2])))
    else:
        draw(sys.argv[1])
