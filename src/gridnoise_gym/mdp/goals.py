"""Guessing which terminal states of a user's MDP are wins, when `goals` is not given."""

import warnings

import numpy as np

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.transitions import Transitions


def guess_goals(
    played: Transitions, ends: Array, entry_rewards: Array, by_action: bool
) -> tuple[Array, bool]:
    """Mark as wins the best-paid terminal states, or the only one if every step has a cost.

    Return that mask `[state]`, and whether some steps enter a win unpaid. Those steps are losses.

    Args:
        played: The outcomes that an episode can have.
        ends: A mask `[state]` of the terminal states that an episode can enter.
        entry_rewards: The highest reward for entering each `[state]`.
        by_action: Whether each reward is an average over the outcomes of its action.
    """
    best = entry_rewards[ends].max(initial=-np.inf)
    goals = np.asarray(ends & (entry_rewards == best))
    entering = goals[played.successors]
    rewards, rows = played.rewards[entering], played.rows[entering]
    if best > 0:
        is_mixed = bool((rewards <= 0).any())
        if not (by_action and (is_mixed or len(np.unique(rows)) < len(rows))):
            return goals, is_mixed
        _warn("Rewards by action do not show which endings are wins, so none counts as one.")
    elif ends.sum() == 1 and entry_rewards.max() < 0:
        if rewards.min() < played.rewards[~entering].min(initial=best):
            _warn("Every ending counts as a win, though some cost more than any other step.")
        return goals, False
    elif ends.any():
        _warn("No terminal state pays to enter, so none counts as a win.")
    return np.zeros_like(ends), False


def _warn(message: str) -> None:
    warnings.warn(f"{message} Name the wins with goals=.", stacklevel=5)
