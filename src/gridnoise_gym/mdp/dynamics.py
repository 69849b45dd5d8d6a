"""One noisy step of a whole MDP, which backs up values or pushes probabilities forward."""

import functools

import numpy as np
from scipy import sparse

from gridnoise_gym.kernels.cuda.driver import Gpu
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.clean import CleanPart
from gridnoise_gym.mdp.cuda_jumps import CudaJumps
from gridnoise_gym.mdp.jumps import EqualJumps, Jumps, Matrix, SparseJumps
from gridnoise_gym.noise import Noise


class Dynamics:
    """The transitions of a task under one context. Arrays are `[action, state]`.

    In a step, a slip may replace the chosen action. The executed action then either jumps or takes
    the clean step. The arguments are those of `Jumps`. `dense` gives the executed action's jumps as
    whole rows on the device, even where sweeps use a cheaper form.
    """

    def __init__(
        self,
        clean: CleanPart,
        context: Noise,
        memory_budget: int,
        legal_only: bool,
        stop: Array,
        gpu: Gpu | None,
    ) -> None:
        self.clean, self.legal_only, self._stop, self._slip = clean, legal_only, stop, context.slip
        self.landings, self.landing_rewards = clean.task.landings(context.support)
        arguments = clean, context, memory_budget, legal_only, stop
        self.dense = self._jumps = CudaJumps(gpu, *arguments) if gpu else Jumps(*arguments)
        self.n_targets, self.is_noisy = self.dense.n_targets, self.dense.is_noisy
        if context.branching and 4 * context.branching <= self.n_targets:
            self._jumps = SparseJumps(*arguments)
        elif not (context.branching or context.std) and context.distribution == "gaussian":
            self._jumps = EqualJumps(*arguments)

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
    def _slips_to(self) -> Array:
        """The probability of a slip to each action, by `[executed action, state]`."""
        return np.asarray(self._slip * self.clean.legal / self.clean.legal.sum(axis=0))

    def _with_slips(self, by_action: Array) -> Array:
        """Turn executed actions' values into chosen actions', by mixing in slips, in place."""
        if self._slip:
            slipped = np.einsum("as,as->s", self._slips_to, by_action)
            by_action *= 1 - self._slip
            by_action += slipped
        return by_action

    def shares(self, states: Array, actions: Array) -> Array:
        """Return the chance of executing each action, by `[action, i]`, if pair `i` is chosen."""
        is_chosen = np.arange(self.clean.n_actions)[:, None] == actions
        return np.asarray(self._slips_to[:, states] + (1 - self._slip) * is_chosen)

    def expect(self, values: Array) -> Array:
        """Return the expectation of `values[next state]`, by `[action, state]`."""
        check_stop(self._stop)
        result: Array = (self.clean.transitions @ values).reshape(self.clean.legal.shape)
        if self.is_noisy:
            result *= self.stay
            result += self._jumps.expect(values[self.landings])
        return self._with_slips(result)

    def best_backup(self, values: Array, discount: float) -> Array:
        """Return Q-values `[action, state]` for these next values; -inf for a masked action."""
        q = self.expect(discount * values)
        q += self._rewards_if_allowed
        return q

    @functools.cached_property
    def _rewards_if_allowed(self) -> Array:
        return np.where(self.clean.legal | (not self.legal_only), self.rewards, -np.inf)

    def advance(self, flow: Array) -> Array:
        """Return the probability of each `[next state]`, given `flow[action, state]`."""
        if self._slip:
            flow = (1 - self._slip) * flow + self._slips_to * flow.sum(axis=0)
        result: Array = (flow * self.stay).ravel() @ self.clean.transitions
        if self.is_noisy:
            arriving = self._jumps.advance(flow).ravel()
            result += np.bincount(self.landings.ravel(), arriving, self.clean.n_states)
        return result

    def jump_rows(self, states: Array, actions: Array) -> Matrix:
        """Return the jump probabilities by `[pair, target]`, slips included, on the device."""
        if self._slip:
            return self.dense.mixed_rows(states, self.shares(states, actions))
        return self.dense.rows(states, actions)

    def rows(self, states: Array, actions: Array) -> sparse.csr_array:
        """Return the probabilities by `[pair, next state]`, with unsorted column indices."""
        if not self._slip:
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
