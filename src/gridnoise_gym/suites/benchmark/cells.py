"""The cells of the benchmark. Those of a released version never change."""

from typing import Any, NamedTuple

TRACKS = ("learning", "robustness", "adaptation", "boards")


class Cell(NamedTuple):
    """An env, its contexts and a budget of steps.

    Attributes:
        track: One of `TRACKS`, which says how the rest is used.
        name: Unique within its track.
        env: The id and the task's arguments.
        context: The noise in which the agent is scored.
        steps: The budget.
        clean_steps: How many of those are in the clean game. The rest are in `context`.
    """

    track: str
    name: str
    env: dict[str, Any]
    context: dict[str, Any]
    steps: int
    clean_steps: int = 0

    @property
    def stages(self) -> dict[int, dict[str, Any]]:
        """The contexts of training, by the step at which each begins."""
        return {0: {}} | {self.clean_steps: self.context}


class Version(NamedTuple):
    """All that defines one version of the benchmark.

    Attributes:
        cells: Its cells.
        noise_seed: Of every env, so that all agents meet the same MDPs.
        training_boards: The generated boards that agents train on.
        test_boards: Those on which they are scored.
        n_checkpoints: How often an agent is scored on a track that measures how fast it learns.
        episodes: Those behind each score that must be sampled.
    """

    cells: tuple[Cell, ...]
    noise_seed: int
    training_boards: range
    test_boards: range
    n_checkpoints: int
    episodes: int

    def checkpoints(self, cell: Cell) -> list[int]:
        """Return the steps after which an agent is scored. A cell's score is the mean there."""
        count = 1 if cell.track in ("robustness", "boards") else self.n_checkpoints
        span = cell.steps - cell.clean_steps
        return [cell.clean_steps + span * (k + 1) // count for k in range(count)]


_PACMAN, _PONG = {"id": "PacmanNoisy-v3"}, {"id": "PongNoisy-v0"}
_MAZES = {"id": "PacmanNoisy-Mazes-v0"}
# One row of bricks, so that the thousands of exact evaluations of a run stay cheap.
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

VERSIONS = {1: Version(_CELLS_1, 1, range(200), range(200, 250), n_checkpoints=5, episodes=2000)}
