"""Dynamic Stocks and Flows: keep a tank at its goal while water flows in."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import uniform
from gridnoise_gym.kernels.interface import LOST, PLAYING, implements
from gridnoise_gym.kernels.jit import Array, Record, inline
from gridnoise_gym.tasks import drawing
from gridnoise_gym.tasks.base import Task
from gridnoise_gym.tasks.drawing import Pen

REWARD_FUNCTIONS = ("absolute", "progress", "weighted")
ABSOLUTE, PROGRESS, WEIGHTED = range(3)
STEEPNESS = 5.0
TOLERANCE = 1e-4  # allows for actions being float32
N_TARGETS = 21  # a jump lands on one of the whole levels from 0 to 20
MAX_DELAY = 20
_LIMIT = 1e6


class Condition(NamedTuple):
    """One of the nine conditions of the 2009 modelling challenge."""

    inflow: Array
    start: float
    goal: float
    delay: int = 0
    inflow_noise: float = 0.0


_T = np.arange(1, 101)
_LOGARITHMIC = np.round(5 * np.log10(_T), 10)  # rounded, so that it is the same on every machine
_DELAYED = np.round(2 + 8 * (_T - 1) / 99, 2)
CONDITIONS = {
    "Lin+": Condition(2 + 0.08 * _T, 2, 4),
    "Lin-": Condition(10 - 0.08 * (_T - 1), 2, 4),
    "NonL+": Condition(_LOGARITHMIC, 2, 4),
    "NonL-": Condition(_LOGARITHMIC[::-1], 2, 4),
    "Seq2": Condition(np.tile([1.0, 5], 50), 4, 6),
    "Seq4": Condition(np.tile([0.0, 4, 2, 6], 25), 4, 6),
    "Seq2Nos": Condition(np.tile([1.0, 5], 50), 4, 6, inflow_noise=1),
    "Del2": Condition(_DELAYED, 4, 6, delay=1),
    "Del3": Condition(_DELAYED, 4, 6, delay=2),
}

# These are the fields of a state. All but the first are floats, and those from `PENDING` on are the
# player's flows that have yet to take effect.
STEP, LEVEL, INFLOW, FLOW, PENDING = range(5)


class Tank(NamedTuple):
    """The fixed settings of the DSF task, which kernels take as its `rules`."""

    inflow: Array
    start: float
    goal: float
    delay: int
    inflow_noise: float
    max_flow: float
    reward_function: int
    steepness: float


@inline
def reward_of(function: int, before: float, inflow: float, after: float, steepness: float) -> float:
    """Return the reward of one step of the tank, by the numbered reward function.

    `before` and `after` are the level minus the goal, before and after the step.
    """
    off = abs(after)
    if function == ABSOLUTE:
        return max(-1.0, 1.0 - steepness * off)
    if function == PROGRESS:
        return 1.0 if off <= abs(before) + TOLERANCE else -1.0
    if_idle = abs(before + inflow)
    if if_idle <= TOLERANCE:
        return 0.0 if off <= TOLERANCE else -1.0
    return max(-1.0, 1.0 - off / if_idle)


@implements(task.start, Tank)
def _start(tank: Tank, state: Array, stream: Record) -> None:
    for field in range(len(state)):
        state[field] = 0
    state.view(np.float64)[LEVEL] = tank.start


@implements(task.status, Tank)
def _status(tank: Tank, state: Array) -> int:
    return PLAYING if state[STEP] < len(tank.inflow) else LOST


@inline
def _advance(tank: Tank, state: Array, action: float, stream: Record, target: int) -> float:
    """Apply one step's inflow and the player's flow to the tank, and return the reward.

    A `target` of 0 or more is a jump, and the level ends there instead.
    """
    values = state.view(np.float64)
    inflow = tank.inflow[state[STEP]] + tank.inflow_noise * (1 - 2 * (uniform(stream) < 0.5))
    values[PENDING + tank.delay] = action * tank.max_flow
    before, flow = values[LEVEL], values[PENDING]
    for k in range(tank.delay):
        values[PENDING + k] = values[PENDING + k + 1]
    level = before + inflow + flow if target < 0 else float(target)
    values[LEVEL], values[INFLOW], values[FLOW] = level, inflow, flow
    state[STEP] += 1
    return reward_of(
        tank.reward_function, before - tank.goal, inflow, level - tank.goal, tank.steepness
    )


@implements(task.step, Tank)
def _step(tank: Tank, state: Array, action: float, stream: Record) -> float:
    return _advance(tank, state, action, stream, -1)


@implements(task.land, Tank)
def _land(
    tank: Tank, state: Array, action: float, support: int, target: int, stream: Record
) -> float:
    return _advance(tank, state, action, stream, target)


@implements(task.count_targets, Tank)
def _count_targets(tank: Tank, state: Array, support: int) -> int:
    return N_TARGETS


@implements(task.pose_number, Tank)
def _pose_number(tank: Tank, state: Array) -> int:
    return math.floor(float(state.view(np.float64)[LEVEL]) + 0.5)


@implements(task.action_number, Tank)
def _action_number(tank: Tank, action: float) -> int:
    return math.floor(action * tank.max_flow + 0.5)


@implements(task.observe_vector, Tank)
def _observe_vector(tank: Tank, state: Array, out: Array) -> None:
    values = state.view(np.float64)
    out[0], out[1], out[2] = state[STEP], tank.goal, values[LEVEL]
    out[3], out[4] = values[INFLOW], values[FLOW]


class DSF(Task):
    """Keep a tank at its goal while water flows in. The tank has no floor and no ceiling.

    Actions: one number from -1 to 1, which times `max_flow` is the player's net flow.
    Observation: the steps taken, the goal, the level, and the last step's inflow and player's flow.
    Start: the condition's level.
    Rewards: from -1 to 1, by `reward_function`.
    End: after the last inflow.

    Args:
        condition: One of the nine. `inflow`, `start`, `goal`, `delay` and `inflow_noise` replace
            its own.
        reward_function: `"weighted"`, `"absolute"` or `"progress"`.
        max_flow: The largest flow that the player can set.
        inflow: The inflow of each step.
        start: The level at the start.
        goal: The level to keep.
        delay: How many steps late an action takes effect.
        inflow_noise: What a fair coin adds to, or takes from, each inflow.
        steepness: The `c` of the absolute reward.
    """

    browser_screen = "gridnoise_gym.suites.dsf.screen:TankScreen"
    rules: Tank

    def __init__(
        self,
        condition: str = "Lin+",
        reward_function: str = "weighted",
        max_flow: float = 32.0,
        inflow: Sequence[float] | None = None,
        start: float | None = None,
        goal: float | None = None,
        delay: int | None = None,
        inflow_noise: float | None = None,
        steepness: float = STEEPNESS,
    ) -> None:
        own: dict[str, Any] = {
            "inflow": inflow,
            "start": start,
            "goal": goal,
            "delay": delay,
            "inflow_noise": inflow_noise,
        }
        given = CONDITIONS[checks.choice("condition", condition, CONDITIONS)]
        given = given._replace(**{name: value for name, value in own.items() if value is not None})
        self.rules = Tank(
            np.array(checks.numbers_within("inflow", given.inflow, -_LIMIT, _LIMIT)),
            checks.number("start", given.start, -_LIMIT, _LIMIT),
            checks.number("goal", given.goal, -_LIMIT, _LIMIT),
            checks.integer("delay", given.delay, 0, MAX_DELAY),
            checks.number("inflow_noise", given.inflow_noise, 0, _LIMIT),
            checks.number("max_flow", max_flow, 1e-6, 1e30),
            REWARD_FUNCTIONS.index(
                checks.choice("reward_function", reward_function, REWARD_FUNCTIONS)
            ),
            checks.number("steepness", steepness, 0, _LIMIT),
        )
        self.state_size = PENDING + self.rules.delay + 1
        self.action_space = spaces.Box(-1.0, 1.0, (1,), np.float32)

    def make_space(self, obs_type: str) -> spaces.Space[Any]:
        tank, steps = self.rules, len(self.rules.inflow)
        inflow = np.abs(tank.inflow).max() + tank.inflow_noise + 1
        level = max(abs(tank.start), abs(tank.goal), N_TARGETS) + steps * (inflow + tank.max_flow)
        high = np.array([steps, level, level, inflow, tank.max_flow], np.float32)
        return spaces.Box(np.append(np.float32(0), -high[1:]), high)

    def text(self, state: Array) -> str:
        level, inflow, flow = state.view(np.float64)[LEVEL:PENDING]
        return (
            f"step {state[STEP]}: level {level:.2f}, goal {self.rules.goal:g}, "
            f"inflow {inflow:.2f}, your flow {flow:.2f}\n"
        )

    def picture(self, state: Array) -> Array:
        return drawing.scene(
            _paint, self.rules, state[STEP], *state.view(np.float64)[LEVEL:PENDING]
        )


def _paint(pen: Pen, tank: Tank, step: int, level: float, inflow: float, flow: float) -> None:
    low, high = min(0, tank.goal - 4), max(N_TARGETS - 1, tank.goal + 4)

    def y_of(value: float) -> float:
        return 0.88 - 0.7 * (min(max(value, low), high) - low) / (high - low)

    pen.box(0.29, 0.17, 0.71, 0.89, (120, 128, 160))
    pen.box(0.3, 0.17, 0.7, 0.88, drawing.BACKGROUND)
    pen.box(0.3, y_of(level), 0.7, 0.88, drawing.WALL_EDGE)
    pen.line((0.27, y_of(tank.goal)), (0.73, y_of(tank.goal)), 0.007, drawing.YELLOW)
    pen.text(0.85, y_of(tank.goal), f"goal {tank.goal:g}", 0.04, drawing.YELLOW)
    pen.text(0.5, 0.07, f"step {step} of {len(tank.inflow)}", 0.045, drawing.WHITE)
    pen.text(0.5, 0.94, f"level {level:.2f}", 0.045, drawing.WHITE)
    for x, name, value in ((0.14, "inflow", inflow), (0.86, "your flow", flow)):
        pen.text(x, 0.22, name, 0.04, drawing.CREAM)
        pen.text(x, 0.28, f"{value:+.2f}", 0.045, drawing.WHITE)
