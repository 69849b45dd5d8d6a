"""Screens: a task's instructions for people, its controls, and what they may see of a game.

The page learns about a game only from `Screen.show`, from its rewards and from how it ends.
"""

import abc
from pathlib import Path
from typing import Any, NamedTuple

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.study.scenes import Scene, scene_of_walls
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.grid import GridTask
from gridnoise_gym.tasks.mazes import MazeGame
from gridnoise_gym.tasks.mazes.task import MazeTask

Json = dict[str, Any]


class Moment(NamedTuple):
    """A snapshot of a game after some steps.

    `observation` is the env's `"vector"` observation, in a task that has one.
    """

    seed: int
    steps: int
    state: Array
    observation: Any


class Screen(abc.ABC):
    """How people see and play one task in the browser.

    Attributes:
        kind: The name under which its script calls `addScreen`.
        script: A JavaScript file that draws what `show` gives, and waits for an answer.
        style: A CSS file that styles what the script draws.
        instructions: What a player is told, unless the study has words of its own.
        results: What a player is told at the end of a game, for each outcome.
        jump_notice: What a player is told if the study has jumps at any of its levels.
        takes_deadline: Whether a trial can be missed. Such a screen defines `starts_trial`.
    """

    kind: str
    script: Path | None = None
    style: Path | None = None
    instructions: str
    results: dict[str, str] = {  # noqa: RUF012  (never changed in place)
        "won": "You won!",
        "ended": "The game is over.",
        "step_limit": "The game is over: you reached its step limit.",
    }
    jump_notice = "Things may suddenly jump to other places."
    takes_deadline = False

    def __init__(self, task: Any) -> None:
        self.task = task

    @abc.abstractmethod
    def show(self, now: Moment) -> Json:
        """Return everything that the player may see of the game at this moment, as JSON data."""

    def action(self, answer: object) -> float:
        """Check the answer that the page has sent, and convert it into the env's action."""
        return checks.integer("action", answer, 0, self.task.n_actions - 1)

    def details(self, before: Moment, after: Moment) -> Json:
        """Return extra values to store with a step for analysis. The player never sees them."""
        return {}

    def starts_trial(self, now: Moment) -> bool:
        """Tell whether the game's next step is the first of a trial."""
        return True


class Control(NamedTuple):
    """The button of an action, and its keys as `KeyboardEvent.code` names them."""

    label: str
    keys: tuple[str, ...]


UP, DOWN = Control("↑", ("ArrowUp", "KeyW")), Control("↓", ("ArrowDown", "KeyS"))
LEFT, RIGHT = Control("←", ("ArrowLeft", "KeyA")), Control("→", ("ArrowRight", "KeyD"))
STAY = Control("Space", ("Space",))
WALK = (UP, DOWN, RIGHT, LEFT)
BOARDS_CHANGE = "The board can change from one game to the next."


class BoardScreen(Screen):
    """The screen of a game that is played with keys and drawn by its task. It needs no script.

    Attributes:
        controls: A `Control` for each action; by default the digits.
    """

    kind = "board"
    instructions = "Choose a number to act. Score as much as you can."
    controls: tuple[Control, ...] = ()

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        digits = (Control(str(k), (f"Digit{k}",)) for k in range(1, min(task.n_actions, 9) + 1))
        self.controls = self.controls or tuple(digits)
        if not 0 < task.n_actions == len(self.controls):
            raise checks.GridnoiseError(
                "people can play a task of your own if it has 1 to 9 actions, or a browser_screen "
                "with a control for each."
            )

    def scene(self, now: Moment) -> Scene:
        """Draw the game at this moment as a scene of sprites."""
        task, state = self.task, now.state
        if isinstance(task, MazeTask):
            state, task = task.fixed_states(state), task.fixed(state[-1])
        if not isinstance(task, GridTask):
            return Scene.of_picture(task.picture(state))
        scene = scene_of_walls(task.walls)
        task.draw(scene, state, True)
        return scene

    def show(self, now: Moment) -> Json:
        # In a real-time game, a step without a key press takes the idle action. If the task has
        # none, the last action is repeated.
        idle = self.controls.index(STAY) if STAY in self.controls else None
        return self.scene(now).describe() | {"controls": self.controls, "idle": idle}


class MazeScreen(BoardScreen):
    """The screen of any `MazeGame`. It takes its words from the game, and adds its counters."""

    controls = WALK

    def __init__(self, task: MazeGame) -> None:
        super().__init__(task)
        self.instructions = f"{task.instructions}\n\n{BOARDS_CHANGE}"
        self.results = self.results | {"ended": task.loss_notice}

    def show(self, now: Moment) -> Json:
        values = self.task.counters_in(now.state)
        counters = [
            f"{each.name.replace('_', ' ').capitalize()}: {values[each.name]}"
            for each in self.task.shown_counters
            if not each.look
        ]
        return super().show(now) | {"counters": counters}


def screen_of(task: Task) -> Screen:
    """Create the screen on which people play a task.

    A task that names no `browser_screen` gets its own picture, with a key for each action.
    """
    kind = task.browser_screen or BoardScreen
    make = checks.imported("browser_screen", kind) if isinstance(kind, str) else kind
    screen: Screen = make(task)
    return screen
