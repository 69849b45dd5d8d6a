"""The corridor of docs/own-task.md, with a flaw that is chosen when the env is made.

The flaw is a field of the rules, so one compile serves all the tests that use this task.
"""

from typing import NamedTuple

import gymnasium as gym
import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import choose, uniform
from gridnoise_gym.tasks import Task

(
    START_WRITES_PAST_THE_STATE,
    START_KEEPS_AN_OLD_VALUE,
    STARTS_AT_THE_GOAL,
    STEP_WRITES_PAST_THE_STATE,
    PROBABILITIES_FALL,
    PROBABILITIES_END_BELOW_ONE,
    PROBABILITIES_MISS_ONE_BY_ROUNDING,
    SIXTY_COINS,
    STEP_DRAWS_FROM_THE_STREAM,
    HIDDEN_FIELD,
    LANDS_OUT_OF_RANGE,
    LAND_CALLS_CHOOSE,
    LANDING_DEPENDS_ON_THE_ACTION,
    UNKNOWN_STATUS,
    NO_TARGETS,
    TOO_FEW_POSES,
    OBSERVATION_WRITES_PAST_ITS_END,
    OBSERVATION_LEAVES_ITS_SPACE,
    PICTURE_OF_FLOATS,
) = range(19)


class Rules(NamedTuple):
    length: int
    flaw: int


@task.implements(task.start, Rules)
def start(rules, state, dice):
    if rules.flaw == START_WRITES_PAST_THE_STATE:
        state[0] = state[1] = 0
    elif rules.flaw == START_KEEPS_AN_OLD_VALUE:
        state[0] %= 4
    elif rules.flaw == STARTS_AT_THE_GOAL:
        state[0] = rules.length - 1
    else:
        state[:] = 0


@task.implements(task.step, Rules)
def step(rules, state, action, dice):
    if rules.flaw == STEP_WRITES_PAST_THE_STATE:
        state[1] = 5
    if rules.flaw == SIXTY_COINS:
        for _ in range(60):
            choose(dice, (0.5, 1.0))
    if rules.flaw == PROBABILITIES_FALL:
        slipped = choose(dice, (0.9, 0.1))
    elif rules.flaw == PROBABILITIES_END_BELOW_ONE:
        slipped = choose(dice, (0.2, 0.3, 0.5))
    elif rules.flaw == PROBABILITIES_MISS_ONE_BY_ROUNDING:
        slipped = choose(dice, (0.9, 0.9999999999999999))
    elif rules.flaw == STEP_DRAWS_FROM_THE_STREAM:
        slipped = int(uniform(dice) > 0.9)
    else:
        slipped = choose(dice, (0.9, 1.0))
    if not slipped:
        state[0] = max(state[0] + 2 * action - 1, 0)
    if rules.flaw == HIDDEN_FIELD:
        state[1] += 1
        return -1.0 * state[1]
    return -1.0


@task.implements(task.land, Rules)
def land(rules, state, action, support, target, dice):
    if rules.flaw == LANDS_OUT_OF_RANGE:
        state[0] = target + 99
    elif rules.flaw == LAND_CALLS_CHOOSE:
        state[0] = choose(dice, (0.9, 1.0))
    elif rules.flaw == LANDING_DEPENDS_ON_THE_ACTION:
        state[0] = target * action
    else:
        state[0] = target
    return -1.0


@task.implements(task.status, Rules)
def status(rules, state):
    if state[0] == rules.length - 1:
        return task.WON
    return 3 if rules.flaw == UNKNOWN_STATUS else task.PLAYING


@task.implements(task.count_targets, Rules)
def count_targets(rules, state, support):
    return 0 if rules.flaw == NO_TARGETS else rules.length


@task.implements(task.pose_number, Rules)
@task.implements(task.encode, Rules)
def position(rules, state):
    return state[0]


@task.implements(task.decode, Rules)
def decode(rules, index, state):
    state[:] = 0
    state[0] = index


@task.implements(task.observe_vector, Rules)
def observe_vector(rules, state, out):
    if rules.flaw == OBSERVATION_WRITES_PAST_ITS_END:
        out[1] = state[0] / (rules.length - 1)
    elif rules.flaw == OBSERVATION_LEAVES_ITS_SPACE:
        out[0] = state[0]
    else:
        out[0] = state[0] / (rules.length - 1)


class Corridor(Task):
    n_items = 1

    def __init__(self, flaw):
        self.rules = Rules(10, flaw)
        self.state_size = 2 if flaw == HIDDEN_FIELD else 1
        self.n_poses = 9 if flaw == TOO_FEW_POSES else 10
        self.action_space = gym.spaces.Discrete(2)

    def make_space(self, obs_type):
        return gym.spaces.Box(0.0, 1.0, (1,), np.float32)

    def text(self, state):
        return "." * state[0] + "@\n"

    def picture(self, state):
        cells = np.arange(self.n_poses) == state[0]
        white = 1.0 if self.rules.flaw == PICTURE_OF_FLOATS else np.uint8(255)
        return np.kron(cells[None, :, None], np.full((32, 32, 3), white))
