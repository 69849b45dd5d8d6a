"""The tasks and their Gymnasium ids."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from gridnoise_gym.core import checks

TASKS = {
    "pacman": "gridnoise_gym.tasks.pacman:Pacman",
    "mazes": "gridnoise_gym.tasks.pacman.mazes:Mazes",
    "door_key": "gridnoise_gym.tasks.door_key:DoorKey",
    "maze_eaters": "gridnoise_gym.tasks.maze_eaters:MazeEaters",
    "breakout": "gridnoise_gym.tasks.breakout:Breakout",
    "pong": "gridnoise_gym.tasks.pong:Pong",
    "eaters": "gridnoise_gym.tasks.eaters:Eaters",
    "two_stage": "gridnoise_gym.tasks.two_stage:TwoStage",
    "two_stage_loca": "gridnoise_gym.tasks.two_stage:TwoStageLoCA",
    "loca": "gridnoise_gym.tasks.loca:LoCA",
    "dsf": "gridnoise_gym.tasks.dsf:DSF",
}

# Each entry holds an id, its time limit and the env's arguments.
ENVS: tuple[tuple[str, int | None, dict[str, Any]], ...] = (
    ("PacmanNoisy-v3", 500, {"task": "pacman", "layout": "v3"}),
    ("PacmanNoisy-v2", 500, {"task": "pacman", "layout": "v2"}),
    ("PacmanNoisy-SmallClassic-v0", 1000, {"task": "pacman", "layout": "smallClassic"}),
    ("PacmanNoisy-Crossroads-v0", 500, {"task": "pacman", "layout": "crossroads"}),
    ("PacmanNoisy-Mazes-v0", 500, {"task": "mazes"}),
    ("DoorKeyNoisy-Mazes-v0", 500, {"task": "door_key"}),
    ("EatersNoisy-Mazes-v0", 500, {"task": "maze_eaters"}),
    ("BreakoutNoisy-v0", 500, {"task": "breakout"}),
    ("PongNoisy-v0", 500, {"task": "pong"}),
    ("EatersNoisy-v0", 130, {"task": "eaters"}),
    ("TwoStageNoisy-v0", None, {"task": "two_stage"}),
    ("TwoStageLoCANoisy-v0", None, {"task": "two_stage_loca"}),
    ("LoCANoisy-v0", 100, {"task": "loca"}),
    ("DSFNoisy-v0", None, {"task": "dsf"}),
)

PRESETS: dict[str, dict[str, float]] = {
    "Noisy": {},
    "NoisyLow": {"std": 0.1},
    "NoisyHigh": {"std": 0.5},
}

ENTRY_POINT = "gridnoise_gym.envs.single:NoisyEnv"
VECTOR_ENTRY_POINT = "gridnoise_gym.envs.placement:make_vector_env"


def register_task(env_id: str, max_episode_steps: int | None, **arguments: Any) -> None:
    """Register a Gymnasium id for a task. If the id holds the word "Noisy", also register its
    "NoisyLow" and "NoisyHigh" presets.

    `arguments` go to the env. Among them is `task`: a built-in name, a class or `"module:Class"`.
    """
    presets = PRESETS if "Noisy" in env_id else {"Noisy": {}}
    for word, level in presets.items():
        gym.register(
            env_id.replace("Noisy", word), **spec_fields(max_episode_steps, arguments | level)
        )


def spec_fields(max_episode_steps: int | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a Gymnasium `EnvSpec` for our env with this time limit and arguments."""
    return {
        "entry_point": ENTRY_POINT,
        "vector_entry_point": VECTOR_ENTRY_POINT,
        "max_episode_steps": max_episode_steps,
        "kwargs": arguments,
        # The env makes these checks itself, at less than a wrapper's cost per step.
        "order_enforce": False,
        "disable_env_checker": True,
    }


def env_ids() -> list[str]:
    """Return every registered Gymnasium id that this package serves."""
    return [spec.id for spec in gym.registry.values() if spec.entry_point == ENTRY_POINT]


def checked_id(env_id: object) -> str:
    """Return `env_id`, or raise unless it is a registered id of this package.

    If it starts with `module:`, that module is imported first, so that it can register the id.
    """
    module, _, name = env_id.rpartition(":") if isinstance(env_id, str) else ("", "", env_id)
    if module:
        checks.imported("id", module)
    checks.choice("id", name, env_ids())
    return str(env_id)


def make(env_id: object, arguments: dict[str, Any]) -> gym.Env[Any, Any]:
    """Make an env from an id and arguments that came from a file or a command line.

    Unlike `gym.make`, it reports mistakes in them as a `GridnoiseError`.
    """
    if "id" in arguments:
        raise checks.GridnoiseError("id is not an argument of an env.")
    if "max_episode_steps" in arguments:
        checks.integer("max_episode_steps", arguments["max_episode_steps"], 1)
    if "render_mode" in arguments:
        raise checks.GridnoiseError("render_mode has no use here.")
    with plain_errors():
        return gym.make(checked_id(env_id), **arguments)


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Restore the original error for an unknown argument that is raised inside a `with` block.

    `gym.make` would otherwise add a dump of all arguments to its message.
    """
    try:
        yield
    except checks.UnknownArgumentError as error:
        raise error.__cause__ or error from None


def register_built_in() -> None:
    """Register all built-in envs with Gymnasium."""
    for env_id, time_limit, arguments in ENVS:
        register_task(env_id, time_limit, **arguments)
    # Gymnasium takes v2 for an old v3, but here both name layouts.
    warnings.filterwarnings(
        "ignore", message=r".*The environment PacmanNoisy(Low|High)?-v2 is out of date"
    )
