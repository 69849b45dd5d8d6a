"""What a task offers the solver if it can sweep over its states without listing transitions."""

import abc
from collections.abc import Callable
from typing import Literal, TypeAlias

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import Noise

MOST_VALUES = 2**26  # Unless the user gives `max_states`, sweeps take up to this many values.

# Who chooses the actions: the optimal policy, the random one, or probabilities `[action, slot]`.
Player: TypeAlias = Literal["best", "random"] | Array
# What is summed: the game's rewards, 1 for a win, or 1 for any ending.
Goal: TypeAlias = Literal["return", "win", "end"]


def jump_probability(noise: Noise) -> float:
    """Return the probability of a jump if all targets have the same weight.

    Under any other noise, the result shows only whether jumps can happen.
    """
    weight = (noise.mean + noise.std) * noise.density
    return weight / (1 + weight)


def jumps_evenly(noise: Noise) -> bool:
    """Return whether `noise` has no jumps, or ones that land on every pose equally often."""
    is_even = noise.distribution == "gaussian" and not noise.std and noise.density == 1
    lands_evenly = is_even and not noise.branching and noise.support != "states"
    return lands_evenly or not jump_probability(noise)


class FactoredSteps(abc.ABC):
    """The steps of one game under one noise, applied to flat arrays with a *slot* for each state.

    Slots have the task's own order. They cover every state that an episode can reach, and perhaps
    others. A task may keep even and odd steps in different slots, so all but the first call of a
    `sweeper`, and all but the last of `advance`, must make an even number of steps.

    Attributes:
        n_slots: The length of those arrays.
        start: The slot of the state in which every episode starts.
        first_odd: The slots from this one on are those of odd steps. The last step of a sweeper's
            call leaves them alone, and the step before updates only them. If every step updates
            all slots, this is `n_slots`.
        can_put_off_penalties: Whether a player may be able to wait at no cost before a penalty.
            The best values without a horizon or a discount then need the general solver's check.
    """

    n_slots: int
    start: int
    first_odd: int
    can_put_off_penalties = False

    @abc.abstractmethod
    def sweeper(self, player: Player, goal: Goal, discount: float) -> Callable[[Array, int], None]:
        """Return a function `sweep(values, steps)` that applies steps of value iteration in place.

        The values must begin as zeros, or as sweeps with the same goal and discount left them.
        Afterwards each holds `discount` times the expected sum from its state. The discount must be
        above 0.
        """

    @abc.abstractmethod
    def advance(self, present: Array, visits: Array, steps: int, player: Player) -> None:
        """Move the distribution over states `present` forward by `steps` steps, in place.

        The distribution before each step is added to `visits`, which so sums the expected time
        spent in each state. Episodes that end drop out. `player` is the policy that acts, and
        cannot be `"best"`.
        """

    @abc.abstractmethod
    def indices_of(self, slots: Array) -> Array:
        """Return the index of the state at each of the positions `slots` in the value array."""

    @abc.abstractmethod
    def legal_in(self, slots: Array) -> Array:
        """Return by `[slot, action]` whether an agent that obeys action masks may take an action.

        `slots` are positions in the array of values, each of which stands for a state.
        """
