"""The two-stage task of Daw et al. (2011), and its three-phase LoCA form by Li et al."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import choose_unchecked, next_bits, uniform
from gridnoise_gym.kernels.interface import LOST, PLAYING, implements
from gridnoise_gym.kernels.jit import Array, Record, inline
from gridnoise_gym.kernels.weights import standard_normal
from gridnoise_gym.tasks import drawing
from gridnoise_gym.tasks.base import Task
from gridnoise_gym.tasks.drawing import Pen

FIRST_STAGE = 0  # the second stages are 1 and 2
MAX_TRIALS = 10**7

# The fields of a state. The last four are floats: the mean reward of each second-stage choice.
STAGE, TRIAL, PHASE, COMMON, TRIAL_END, MEANS = range(6)


class Trials(NamedTuple):
    """The fixed settings of either two-stage task, which kernels take as its `rules`."""

    p_common: float
    phase_ends: tuple[int, int, int]  # the number of trials played by the end of each phase
    # The mean rewards are indexed by [whether phase 1 is over, 2 * (stage - 1) + action]. A NaN is
    # replaced by a uniform draw from `low` to `high`.
    means: Array
    drifts: bool  # if so, a reward is 0 or 1 and its mean drifts; if not, it is normal
    spread: float  # the standard deviation of that drift, or of that reward
    low: float
    high: float


@implements(task.start, Trials)
def _start(rules: Trials, state: Array, stream: Record) -> None:
    state[TRIAL] = state[PHASE] = state[COMMON] = state[TRIAL_END] = 0
    means = state[MEANS:].view(np.float64)
    for choice in range(4):
        means[choice] = rules.means[0, choice]
        if np.isnan(means[choice]):
            means[choice] = rules.low + (rules.high - rules.low) * uniform(stream)
    _begin_trial(rules, state)


@inline
def _begin_trial(rules: Trials, state: Array) -> None:
    """Set up `state` for the next trial of the two-stage decision task.

    This sets the experiment's phase (1 to 3), the stage in which the trial begins, and the mean
    rewards. Phase 2 skips the first stage, and always starts in second stage A.
    """
    trial, state[STAGE] = state[TRIAL], FIRST_STAGE
    if trial < rules.phase_ends[2]:
        state[PHASE] = 1 + (trial >= rules.phase_ends[0]) + (trial >= rules.phase_ends[1])
        state[STAGE] = state[PHASE] == 2
    if state[PHASE] > 1:
        for choice in range(4):
            state[MEANS:].view(np.float64)[choice] = rules.means[1, choice]


@implements(task.status, Trials)
def _status(rules: Trials, state: Array) -> int:
    return PLAYING if state[TRIAL] < rules.phase_ends[2] else LOST


@implements(task.step, Trials)
def _step(rules: Trials, state: Array, action: int, stream: Record) -> float:
    if state[STAGE] == FIRST_STAGE:
        return _enter(state, action, action ^ choose_unchecked(stream, (rules.p_common, 1.0)))
    means = state[MEANS:].view(np.float64)
    mean = means[2 * (state[STAGE] - 1) + action]
    if rules.drifts:
        reward = 1.0 if uniform(stream) < mean else 0.0
        for choice in range(4):
            moved = means[choice] + rules.spread * standard_normal(next_bits(stream))
            means[choice] = _reflect(moved, rules.low, rules.high)
    else:
        reward = mean + rules.spread * standard_normal(next_bits(stream))
    state[COMMON] &= state[PHASE] != 2
    state[TRIAL] += 1
    state[TRIAL_END] = True
    _begin_trial(rules, state)
    return reward


@inline
def _reflect(value: float, low: float, high: float) -> float:
    while not low <= value <= high:
        value = 2 * (low if value < low else high) - value
    return value


@implements(task.land, Trials)
def _land(
    rules: Trials, state: Array, action: int, support: int, target: int, stream: Record
) -> float:
    return _enter(state, action, target)


@inline
def _enter(state: Array, action: int, second: int) -> float:
    state[STAGE], state[COMMON], state[TRIAL_END] = 1 + second, second == action, False
    return 0.0


@implements(task.takes_noise, Trials)
def _takes_noise(rules: Trials, state: Array) -> bool:
    return bool(state[STAGE] == FIRST_STAGE)


@implements(task.count_targets, Trials)
def _count_targets(rules: Trials, state: Array, support: int) -> int:
    return 2


@implements(task.pose_number, Trials)
@implements(task.encode, Trials)
def _stage(rules: Trials, state: Array) -> int:
    return int(state[STAGE])


@implements(task.observe_vector, Trials)
def _observe_vector(rules: Trials, state: Array, out: Array) -> None:
    for stage in range(3):
        out[stage] = stage == state[STAGE]


class TwoStageTask(Task):
    """The base class of the two two-stage tasks. An episode is one whole run of trials."""

    browser_screen = "gridnoise_gym.suites.two_stage.screen:ChoiceScreen"
    rules: Trials
    state_size = MEANS + 4
    n_poses = 3
    obs_types = ("vector", "index")
    action_space = spaces.Discrete(2)
    info_fields = MappingProxyType(
        {"trial": (TRIAL, int), "trial_end": (TRIAL_END, bool)}
        | {"common": (COMMON, bool), "phase": (PHASE, int)}
    )

    def make_space(self, obs_type: str) -> spaces.Space[Any]:
        return spaces.Discrete(3) if obs_type == "index" else spaces.Box(0, 1, (3,), np.float32)

    def _caption(self, state: Array) -> str:
        total = self.rules.phase_ends[2]
        return f"trial {min(state[TRIAL] + 1, total)} of {total}"

    def text(self, state: Array) -> str:
        stage = ("first stage", "second stage A", "second stage B")[state[STAGE]]
        return f"{self._caption(state)}: {stage}\n"

    def picture(self, state: Array) -> Array:
        return drawing.scene(_paint, state[STAGE], self.rules.p_common, self._caption(state))


class TwoStage(TwoStageTask):
    """Choose twice in each trial, for a reward whose probability drifts.

    Actions: 0 or 1. At the first stage, each commonly leads to its own second stage.
    Observation: the stage, one-hot (`"vector"`) or as 0, 1 or 2 (`"index"`).
    Start: the first stage.
    Rewards: 1 or 0 after the second choice.
    End: after the last trial.

    Args:
        p_common: The probability of the common transition.
        trials: The number of trials.
        drift: The standard deviation of each trial's step in the reward probabilities.
        reward_bounds: Where those are reflected.
        reward_probabilities: The four at the start; by default uniform within the bounds.
    """

    def __init__(
        self,
        p_common: float = 0.7,
        trials: int = 201,
        drift: float = 0.025,
        reward_bounds: Sequence[float] = (0.25, 0.75),
        reward_probabilities: Sequence[float] | None = None,
    ) -> None:
        low, high = checks.numbers_within("reward_bounds", reward_bounds, 0, 1, 2)
        if high - low < 1e-3:
            raise checks.GridnoiseError(
                "reward_bounds must be (low, high). For no drift, use drift=0."
            )
        means = np.full((2, 4), np.nan)
        if reward_probabilities is not None:
            means[:] = checks.numbers_within(
                "reward_probabilities", reward_probabilities, low, high, 4
            )
        count = checks.integer("trials", trials, 1, MAX_TRIALS)
        common = checks.number("p_common", p_common, 0, 1)
        spread = checks.number("drift", drift, 0, 1)
        self.rules = Trials(common, (count, count, count), means, True, spread, low, high)


class TwoStageLoCA(TwoStageTask):
    """The two-stage task with a local change: does what is learned in one stage reach the first?

    Actions and observation: as `TwoStage`.
    Start: the first stage. Phase 2 stays in the first of the second stages.
    Rewards: normal, after the second choice; their means change after phase 1.
    End: after the last visit of phase 3.

    Args:
        p_common: The probability of the common transition.
        visits: The second-stage visits of each phase: one number, or three.
        reward_means: In phase 1: one for each second stage, or one for each of the four choices.
        changed_means: The same from phase 2 on.
        reward_std: The standard deviation of a reward.
        phase: 1, 2 or 3, to play that phase alone.
    """

    def __init__(
        self,
        p_common: float = 0.7,
        visits: int | Sequence[int] = 50,
        reward_means: Sequence[float] = (4, 2),
        changed_means: Sequence[float] = (1, 2),
        reward_std: float = 1.0,
        phase: int | None = None,
    ) -> None:
        given: Any = visits if isinstance(visits, list | tuple) else [visits] * 3
        lengths = np.array([checks.integer("visits", count, 1, MAX_TRIALS) for count in given])
        if len(lengths) != 3:
            raise checks.GridnoiseError(
                "visits must be one number, or one for each of the 3 phases."
            )
        if phase is not None:
            is_played = np.arange(1, 4) == checks.integer("phase", phase, 1, 3)
            lengths = np.where(is_played, lengths, 0)
        named = {"reward_means": reward_means, "changed_means": changed_means}
        rows = [checks.numbers_within(name, row, -1e9, 1e9, 2, 4) for name, row in named.items()]
        means = np.array([np.repeat(row, 4 // len(row)) for row in rows])
        common = checks.number("p_common", p_common, 0, 1)
        spread = checks.number("reward_std", reward_std, 0, 1e9)
        self.rules = Trials(
            common, tuple(lengths.cumsum().tolist()), means, False, spread, 0.0, 0.0
        )


_BOXES = (
    ((0.5, 0.27), (77, 124, 255)),
    ((0.26, 0.72), (255, 160, 60)),
    ((0.74, 0.72), drawing.GREEN),
)


def _paint(pen: Pen, stage: int, p_common: float, caption: str) -> None:
    for action, second in np.ndindex(2, 2):
        share = p_common if action == second else 1 - p_common
        start, end = (0.42 + 0.16 * action, 0.38), (_BOXES[1 + second][0][0], 0.61)
        pen.line(start, end, 0.003 + 0.014 * share, (120, 128, 160))
    for number, ((x, y), colour) in enumerate(_BOXES):
        here = number == stage
        edge = colour if here else (colour[0] // 3, colour[1] // 3, colour[2] // 3)
        pen.box(x - 0.19, y - 0.12, x + 0.19, y + 0.12, edge, radius=0.03)
        for action in range(2):
            pen.disc(x - 0.08 + 0.16 * action, y, 0.06, drawing.BACKGROUND)
            pen.text(
                x - 0.08 + 0.16 * action, y, str(action), 0.06, drawing.WHITE if here else edge
            )
    pen.text(0.5, 0.07, caption, 0.045, drawing.WHITE)
