"""Finding the terminal states of a user's MDP that are wins, when `goals` is not given."""

import numpy as np

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.transitions import Transitions


def find_goals(
    played: Transitions, ends: Array, entry_rewards: Array, by_action: bool
) -> tuple[Array, bool, str | None]:
    """Mark as wins the best-paid terminal states, or the only one if every step has a cost.

    Return that mask `[state]`; whether some steps enter a win unpaid, which makes them losses; and
    the reason why the rewards leave the wins in doubt, if they do.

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
    nothing = np.zeros_like(ends)
    if best > 0:
        is_mixed = bool((rewards <= 0).any())
        if by_action and (is_mixed or len(np.unique(rows)) < len(rows)):
            return nothing, False, "Rewards by action do not show which endings are wins."
        return goals, is_mixed, None
    if ends.sum() == 1 and entry_rewards.max() < 0:
        if rewards.min() < played.rewards[~entering].min(initial=best):
            return goals, False, "Some endings cost more than any other step, and may be losses."
        return goals, False, None
    return nothing, False, "No terminal state pays to enter." if ends.any() else None
