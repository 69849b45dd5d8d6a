"""One noisy step of a whole MDP, which backs up values or pushes probabilities forward."""

import copy
import functools

import numpy as np
from scipy import sparse

from gridnoise_gym.kernels.cuda.driver import Gpu
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.clean import CleanPart
from gridnoise_gym.mdp.cuda_jumps import CudaJumps
from gridnoise_gym.mdp.jumps import EqualJumps, Jumps, Matrix, SparseJumps, cheapest_form
from gridnoise_gym.noise import Noise

_FEW_BRANCHES = 8  # with more, products that serve all values of the items at once are faster


class Dynamics:
    """The transitions of a task under one context. Arrays are `[action, state]`.

    In a step, a slip may replace the chosen action. The executed action then either jumps or takes
    the clean step. The arguments are those of `Jumps`. `dense` gives the executed action's jumps as
    whole rows on the device, even where sweeps use a cheaper form. `is_sparse` says whether there
    is a `sparse_step`.

    With `from_start`, results hold only in the states that an episode can reach. On a board of
    Pacman that leaves out half of the jump probabilities, which every sweep has to read.
    """

    def __init__(
        self,
        clean: CleanPart,
        context: Noise,
        memory_budget: int,
        legal_only: bool,
        stop: Array,
        gpu: Gpu | None,
        from_start: bool = False,
    ) -> None:
        self.clean, self.legal_only, self.stop, self.slip = clean, legal_only, stop, context.slip
        self.landings, self.landing_rewards = clean.task.landings(context.support)
        arguments = clean, context, memory_budget, legal_only, stop
        self.dense = self._jumps = CudaJumps(gpu, *arguments) if gpu else Jumps(*arguments)
        self.n_targets, self.is_noisy = self.dense.n_targets, self.dense.is_noisy
        if (form := cheapest_form(context, self.n_targets)) is not Jumps:
            self._jumps = form(*arguments)
        branches = context.branching or 0
        fits = branches <= _FEW_BRANCHES and 48 * branches * clean.legal.size <= memory_budget
        self.is_sparse = (
            not self.is_noisy
            or isinstance(self._jumps, EqualJumps)
            or (isinstance(self._jumps, SparseJumps) and fits)
        )
        self._skipped = np.empty(0, np.int64)
        if from_start and not self.is_sparse:
            is_skipped = ~clean.within_reach(context.support, legal_only)
            self._jumps.skip(is_skipped)
            self._skipped = np.flatnonzero(is_skipped)

    def within(self, states: Array) -> "Dynamics":
        """Return a copy whose backups give 0 outside `states`, which episodes must never leave.

        A dead end that no episode reaches then cannot keep values without a horizon from settling.
        """
        is_inside = np.zeros(self.clean.n_states, bool)
        is_inside[states] = True
        other = copy.copy(self)
        vars(other).pop("_rewards_if_allowed", None)
        other.rewards, other._skipped = self.rewards * is_inside, np.flatnonzero(~is_inside)
        return other

    @functools.cached_property
    def sparse_step(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """One noisy step's transition probabilities, as two sparse matrices.

        They are by `[executed action * n_states + state, node]`, and by `[pool, node]`. The nodes
        are the states, and then the *pools*. Where all jumps are equally likely, a jump goes to the
        pool of its items, which passes it on to every landing in the same step.
        """
        clean, n_states = self.clean, self.clean.n_states
        no_pools = sparse.csr_array((0, n_states))
        if not self.is_noisy:
            return clean.transitions, no_pools
        actions, states = np.divmod(np.arange(clean.legal.size), n_states)
        if isinstance(self._jumps, SparseJumps):
            return self._rows_without_slips(states, actions), no_pools
        n_pools, n_targets = self.landings.shape
        jumps = self._jump_without_slips.ravel(), states // clean.task.n_poses
        to_pools = sparse.csr_array((*jumps, np.arange(len(states) + 1)), (len(states), n_pools))
        stays = sparse.diags_array(self.stay.ravel()) @ clean.transitions
        landings = np.full(self.landings.size, 1 / n_targets), self.landings.ravel()
        firsts = np.arange(n_pools + 1) * n_targets
        pools = sparse.csr_array((*landings, firsts), (n_pools, n_states + n_pools))
        return sparse.hstack([stays, to_pools], "csr"), pools

    @functools.cached_property
    def jump(self) -> Array:
        """The probability of a jump by `[chosen action, state]`; 0 in terminal states."""
        return self._with_slips(self._jump_without_slips.copy())

    @functools.cached_property
    def rewards(self) -> Array:
        """The expected reward, by `[chosen action, state]`."""
        jumps = self._jumps.expect(self.landing_rewards)
        return self._with_slips(self.stay * self.clean.rewards + jumps)

    @functools.cached_property
    def stay(self) -> Array:
        """The probability that no jump happens, by `[executed action, state]`."""
        return 1 - self._jump_without_slips

    @functools.cached_property
    def _jump_without_slips(self) -> Array:
        return self._jumps.expect(np.ones(self.landings.shape))

    @functools.cached_property
    def slips_to(self) -> Array:
        """The probability of a slip to each action, by `[executed action, state]`."""
        return np.asarray(self.slip * self.clean.legal / self.clean.legal.sum(axis=0))

    def _with_slips(self, by_action: Array) -> Array:
        """Mix slips into values by executed action, in place, to give values by chosen action."""
        if self.slip:
            slipped = np.einsum("as,as->s", self.slips_to, by_action)
            by_action *= 1 - self.slip
            by_action += slipped
        return by_action

    def shares(self, states: Array, actions: Array) -> Array:
        """Return the chance that each action is executed when `actions[i]` is chosen in
        `states[i]`.

        Slips make the two differ. The result is by `[action, i]`.
        """
        is_chosen = np.arange(self.clean.n_actions)[:, None] == actions
        return np.asarray(self.slips_to[:, states] + (1 - self.slip) * is_chosen)

    def expect(self, values: Array) -> Array:
        """Return the expectation of `values[next state]`, by `[action, state]`."""
        check_stop(self.stop)
        result: Array = (self.clean.transitions @ values).reshape(self.clean.legal.shape)
        if self.is_noisy:
            result *= self.stay
            result += self._jumps.expect(values[self.landings])
        result[:, self._skipped] = 0  # Their values would only delay convergence.
        return self._with_slips(result)

    def best_backup(self, values: Array, discount: float) -> Array:
        """Return Q-values `[action, state]`, given the `values` of next states and a `discount`.

        An action that is masked out gets minus infinity.
        """
        q = self.expect(discount * values)
        q += self._rewards_if_allowed
        return q

    @functools.cached_property
    def _rewards_if_allowed(self) -> Array:
        return np.where(self.allowed, self.rewards, -np.inf)

    @property
    def allowed(self) -> Array:
        """Whether an optimal policy may choose each `[action, state]`."""
        return np.asarray(self.clean.legal | (not self.legal_only))

    def executed(self, chosen: Array) -> Array:
        """Return how often each `[action, state]` is executed, given how often it is `chosen`."""
        if not self.slip:
            return chosen
        return np.asarray((1 - self.slip) * chosen + self.slips_to * chosen.sum(axis=0))

    def advance(self, flow: Array) -> Array:
        """Return the distribution over next states, given the probability of each `[action,
        state]`.
        """
        flow = self.executed(flow)
        result: Array = (flow * self.stay).ravel() @ self.clean.transitions
        if self.is_noisy:
            arriving = self._jumps.advance(flow).ravel()
            result += np.bincount(self.landings.ravel(), arriving, self.clean.n_states)
        return result

    def jump_rows(self, states: Array, actions: Array) -> Matrix:
        """Return the probability of a jump to each target, for each pair of `states` and `actions`.

        Slips are included. The result is by `[pair, target]`, on the CPU or GPU that holds the
        jumps.
        """
        if self.slip:
            return self.dense.mixed_rows(states, self.shares(states, actions))
        return self.dense.rows(states, actions)

    def rows(self, states: Array, actions: Array) -> sparse.csr_array:
        """Return the transition probabilities of some state-action pairs, by `[pair, next state]`.

        The column indices of the sparse matrix are not sorted.
        """
        if not self.slip:
            return self._rows_without_slips(states, actions)
        return sum(
            sparse.diags_array(share)
            @ self._rows_without_slips(states, np.full_like(states, taken))
            for taken, share in enumerate(self.shares(states, actions))
        )

    def _rows_without_slips(self, states: Array, actions: Array) -> sparse.csr_array:
        clean = self.clean.transitions[actions * self.clean.n_states + states]
        clean.sum_duplicates()
        if not self.is_noisy:
            return clean
        items = states // self.clean.task.n_poses
        if isinstance(self._jumps, SparseJumps):
            branches = self._jumps.rows(states, actions)
            chances = branches.data.reshape(len(states), -1)
            successors = self.landings[items[:, None], branches.indices.reshape(chances.shape)]
        else:
            chances = self.dense.on_host(self.dense.rows(states, actions))
            successors = self.landings[items]
        clean.data *= (1 - chances.sum(axis=1)).repeat(np.diff(clean.indptr))
        starts = np.arange(len(states) + 1) * chances.shape[1]
        return clean + sparse.csr_array((chances.ravel(), successors.ravel(), starts), clean.shape)
