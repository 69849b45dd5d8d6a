"""The states that an episode can reach, by the general solver."""

from collections.abc import Callable

import numpy as np

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.compiled import reachable_nodes
from gridnoise_gym.mdp.dynamics import Dynamics


def reachable_states(dynamics: Dynamics) -> Array:
    """Return the indices of the states in which the allowed actions can let an episode act."""
    clean = dynamics.clean
    if dynamics.is_sparse:
        nodes = reachable_nodes(dynamics, dynamics.allowed, clean.start > 0)
        return np.asarray(nodes[nodes < clean.n_states])
    acting = dynamics.allowed & clean.playing
    reached = closure(clean.start > 0, lambda known: dynamics.advance(acting * known))
    return np.flatnonzero(reached & clean.playing)


def closure(states: Array, neighbours: Callable[[Array], Array]) -> Array:
    """Grow the mask `states` until `neighbours` of it is positive at no further state."""
    while (added := (neighbours(states.astype(float)) > 0) & ~states).any():
        states = states | added
    return states
