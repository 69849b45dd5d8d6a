"""The cells of the benchmark. Those of a released version never change."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym

from gridnoise_gym.tasks.base import Task, task_class
from gridnoise_gym.tasks.boards import BoardTask

TRACKS = ("learning", "robustness", "adaptation", "boards")


class Cell(NamedTuple):
    """One test of the benchmark: an env, its noise, and a budget of training steps.

    Attributes:
        track: One of `TRACKS`. It decides how the agent is scored.
        name: A name that no other cell of its track has.
        env: The id and the task's arguments.
        context: The noise in which the agent is scored.
        steps: The number of steps of training.
        clean_steps: How many of those are in the clean game. The rest are in `context`.
        boards: The generated boards of training, in place of the version's.
        tested: Arguments of the task that hold only where the agent is scored.
    """

    track: str
    name: str
    env: dict[str, Any]
    context: dict[str, Any]
    steps: int
    clean_steps: int = 0
    boards: range | None = None
    tested: dict[str, Any] = {}  # noqa: RUF012  (never changed)

    @property
    def label(self) -> str:
        """The cell's name among all cells of a version, written as "track/name"."""
        return f"{self.track}/{self.name}"

    @property
    def task_class(self) -> type[Task]:
        """The class of the task that the cell's id plays."""
        found: type[Task] = task_class(gym.spec(self.env["id"]).kwargs["task"])
        return found

    @property
    def has_boards(self) -> bool:
        """Whether the cell trains agents on generated boards, and scores them on others."""
        return issubclass(self.task_class, BoardTask)

    @property
    def is_scored_at_end(self) -> bool:
        """Whether this benchmark cell counts an agent's last score, not its mean over training."""
        return self.track in ("robustness", "boards")

    @property
    def training(self) -> str:
        """A key that is equal for two benchmark cells if the same trained agents serve both."""
        noise = self.context if self.clean_steps < self.steps else {}
        return repr((self.track, self.env, noise, self.steps, self.clean_steps, self.boards))

    @property
    def stages(self) -> dict[int, dict[str, Any]]:
        """The contexts of training, by the step at which each begins."""
        return {0: {}} | {self.clean_steps: self.context}


class Version(NamedTuple):
    """All that defines one version of the benchmark.

    Attributes:
        cells: Its cells.
        noise_seed: The noise seed of every env, so that all agents meet the same MDPs.
        training_boards: The generated boards that agents train on.
        test_boards: The generated boards on which agents are scored.
        n_checkpoints: How often an agent is scored on a track that measures how fast it learns.
        episodes: How many episodes are played for a score that cannot be computed exactly.
        is_detailed: Whether all cells have learning curves, and those on boards a score for each
            board and for the training boards. `learn` is then asked for a whole budget at once.
        dqn_sees: The observations of `batched_dqn` on generated boards.
    """

    cells: tuple[Cell, ...]
    noise_seed: int
    training_boards: range
    test_boards: Sequence[int]
    n_checkpoints: int
    episodes: int
    is_detailed: bool = False
    dqn_sees: str = "grid"

    def boards_of(self, cell: Cell) -> range:
        """Return the generated boards on which a cell trains."""
        return cell.boards or self.training_boards

    def checkpoints(self, cell: Cell) -> list[int]:
        """Return the numbers of training steps after which an agent is scored in a cell."""
        count = 1 if cell.is_scored_at_end and not self.is_detailed else self.n_checkpoints
        first = 0 if cell.is_scored_at_end else cell.clean_steps
        return [first + (cell.steps - first) * (k + 1) // count for k in range(count)]

    def shortened(self) -> "Version":
        """Return a smaller copy of this version of the benchmark, for a quick trial.

        It has only each track's last cell, with a fiftieth of its steps.
        """
        cells = (
            cell._replace(steps=cell.steps // 50, clean_steps=cell.clean_steps // 50)
            for cell in {cell.track: cell for cell in self.cells}.values()
        )
        few = {"test_boards": self.test_boards[:2], "n_checkpoints": 2, "episodes": 100}
        return self._replace(cells=tuple(cells), **few)  # type: ignore[arg-type]


_PACMAN, _PONG = {"id": "PacmanNoisy-v3"}, {"id": "PongNoisy-v0"}
_MAZES = {"id": "PacmanNoisy-Mazes-v0"}
# This board has one row of bricks, so that a run's many exact evaluations stay cheap.
_BREAKOUT = {
    "id": "BreakoutNoisy-v0",
    "layout": """\
%%%%%%%%%%%
%BBBBBBBBB%
%         %
%         %
%      _._%
%%%%%%%%%%%
""",
}
_SHAKEN = {"slip": 0.2, "mean": 0.1}

_CELLS_1 = (
    Cell("learning", "pacman", _PACMAN, {"std": 0.1}, 30_000),
    Cell("learning", "pong", _PONG, {"slip": 0.2}, 30_000),
    Cell("learning", "breakout", _BREAKOUT, {"mean": 0.3, "branching": 4}, 30_000),
    Cell("robustness", "pacman", _PACMAN, _SHAKEN, 30_000, 30_000),
    Cell("robustness", "pong", _PONG, _SHAKEN, 30_000, 30_000),
    Cell("robustness", "breakout", _BREAKOUT, _SHAKEN, 30_000, 30_000),
    Cell("adaptation", "pacman", _PACMAN, {"mean": 0.3, "branching": 1}, 30_000, 20_000),
    Cell("adaptation", "pong", _PONG, {"mean": 0.3, "branching": 1}, 30_000, 20_000),
    Cell("adaptation", "breakout", _BREAKOUT, {"mean": 3, "density": 0.25}, 30_000, 20_000),
    Cell("boards", "clean", _MAZES, {}, 50_000),
    Cell("boards", "slip", _MAZES, {"slip": 0.2}, 50_000),
    Cell("boards", "jumps", _MAZES, {"mean": 0.1}, 50_000),
)

_CROSSROADS, _ALL_BRICKS = {"id": "PacmanNoisy-Crossroads-v0"}, {"id": "BreakoutNoisy-v0"}
_NINE = _MAZES | {"size": (9, 9), "food": 3}
_NARROW = _NINE | {"obs_type": "egocentric", "view_radius": 1}
_HUNTER = {"ghost": "directional", "ghost_bias": 0.9}
_SLIP, _FIXED_JUMPS, _ALL = {"slip": 0.2}, {"mean": 0.3, "branching": 1}, 1_000_000

_CELLS_2 = (
    Cell("learning", "crossroads", _CROSSROADS, _SLIP, _ALL),
    Cell("learning", "breakout", _ALL_BRICKS, {"mean": 0.06}, _ALL),
    Cell("learning", "pong", _PONG, _FIXED_JUMPS | {"slip": 0.3}, _ALL),
    Cell("robustness", "slip", _NINE, {"slip": 0.5}, _ALL, _ALL),
    Cell("robustness", "jumps", _NINE, _FIXED_JUMPS, _ALL, _ALL),
    Cell("robustness", "hunter", _NINE, {}, _ALL, _ALL, tested=_HUNTER),
    Cell("adaptation", "branching", _PACMAN, _FIXED_JUMPS, _ALL, 900_000),
    Cell("adaptation", "density", _PACMAN, {"mean": 3, "density": 0.25}, _ALL, 900_000),
    Cell("boards", "few", _NINE, _SLIP, _ALL, boards=range(16)),
    Cell("boards", "many", _NINE, _SLIP, _ALL, boards=range(200)),
    Cell("boards", "narrow", _NARROW, _SLIP, _ALL),
)
# These are the first boards after the training boards whose walls no training board has, in any
# rotation or reflection.
_UNSEEN = tuple(board for board in range(10_000, 10_025) if board != 10_013)

VERSIONS = {
    1: Version(_CELLS_1, 1, range(200), range(200, 250), n_checkpoints=5, episodes=2000),
    2: Version(_CELLS_2, 2, range(10_000), _UNSEEN, 4, 2400, True, "egocentric"),
}
