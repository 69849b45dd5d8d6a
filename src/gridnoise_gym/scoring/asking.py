"""Calling a user's `predict` with the arguments and the memory that it expects."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.scoring.learned_on import Observations, preparation

__all__ = ["Asker", "Memory", "Observations", "greedy", "is_greedy", "rows_of"]

Memory: TypeAlias = Any  # the state that `predict` returned, which only the agent can read
Method = TypeVar("Method", bound=Callable[..., Any])

_greedy_functions: list[Callable[..., Any]] = []
_FILLED = {"deterministic", "action_masks", "state", "episode_start"}


def rows_of(batch: Observations, which: Array | int) -> Observations:
    """Return some rows of an array, or of each array in a dict."""
    if isinstance(batch, dict):
        return {key: values[which] for key, values in batch.items()}
    return batch[which]


def greedy(predict: Method) -> Method:
    """Mark a `predict` of ours as greedy, so that its table needs no check.

    A check could mistake it for one that acts by chance, where rounding decides a close tie. If
    it does break ties by chance, its class gives `legal_values(observations, masks)`.
    """
    _greedy_functions.append(predict)
    return predict


def is_greedy(predict: Callable[..., Any]) -> bool:
    """Return whether `predict` is one of this package's own methods that are marked as greedy.

    A wrapper around such a method does not count.
    """
    return getattr(predict, "__func__", None) in _greedy_functions


class Asker:
    """Calls `agent.predict` in Stable-Baselines3's convention, with the arguments that it names.

    Args:
        agent: Anything with `predict`.
        space: The space of the observations that it will be given, if that is known.
        normalise: Whether to apply a model's `VecNormalize` even if `predict` is the user's own,
            which otherwise is trusted to do that.
        **always: Arguments to pass whether or not `predict` names them.

    Attributes:
        names: The parameters of `predict` after the observations.
        may_remember: Whether it can be called, and has a parameter that could take a memory.
    """

    def __init__(
        self,
        agent: Any,
        space: spaces.Space[Any] | None = None,
        normalise: bool = False,
        **always: Any,
    ) -> None:
        if not callable(predict := getattr(agent, "predict", None)):
            raise checks.GridnoiseError(
                f"An agent needs predict, and {checks.shown(agent)} has none."
            )
        self._predict, self._always = predict, always
        self._prepare = preparation(predict, agent, space, normalise)
        parameters = list(inspect.signature(predict).parameters.values())[1:]
        self._forwards = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._forwards_masks = self._forwards
        named = [
            each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ]
        self.names = [each.name for each in named]
        self._unfilled = [each for each in named if each.name not in _FILLED]
        self._needed = [
            each.name
            for each in self._unfilled
            if each.default is each.empty or "mask" in each.name
        ]
        has_room = "state" in self.names or self._forwards or bool(self._unfilled)
        self.may_remember = has_room and not self._needed

    def __call__(
        self, obs: Observations, memory: Memory, starts: Array, **optional: Any
    ) -> tuple[Array, Memory]:
        """Call `predict` on a batch, and return its actions and its next memory, which may be None.

        `starts[batch]` marks the episodes that have just begun.
        """
        if self._needed:
            raise checks.GridnoiseError(
                f"We cannot tell what to give the parameter {self._needed[0]!r} of predict. Call "
                "the legal actions 'action_masks' and a memory 'state', and give any other "
                "parameter a default."
            )
        recall = {"state": memory, "episode_start": starts}
        given = {name: value for name, value in (optional | recall).items() if name in self.names}
        if memory is not None and self._forwards:
            given |= recall
        answer = self._answer(self._prepare(obs), given | self._always, optional)
        if not isinstance(answer, tuple):
            return np.asarray(answer), None
        return np.asarray(answer[0]), self._memory_in(answer)

    def through_one_episode(self) -> Callable[[Observations], Array]:
        """Return a function from each observation of a new episode, in turn, to its action."""
        memory, is_first = None, True

        def act(obs: Observations) -> Array:
            nonlocal memory, is_first
            action, memory = self(obs, memory, np.array([is_first]))
            is_first = False
            return action

        return act

    def _answer(self, obs: Observations, given: dict[str, Any], optional: dict[str, Any]) -> Any:
        """Return the result of the agent's `predict` for `obs` and the keyword arguments `given`.

        If it takes `**kwargs`, it also gets the action masks in `optional`, unless it rejects them
        with a TypeError.
        """
        if self._forwards_masks and "action_masks" in optional:
            try:
                return self._predict(obs, **given | {"action_masks": optional["action_masks"]})
            except TypeError as error:
                if "'action_masks'" not in str(error):
                    raise
                self._forwards_masks = False  # It hands them on to a model that takes none.
        return self._predict(obs, **given)

    def _memory_in(self, answer: tuple[Any, ...]) -> Memory:
        """Return the agent's memory from the tuple that `predict` gave, or None if it has none."""
        second = answer[1] if len(answer) > 1 else None
        if second is None or "state" in self.names:
            return second
        if isinstance(second, dict | list | tuple) and not second:
            return None
        if self._unfilled:
            raise checks.GridnoiseError(
                f"predict returns a second value, and its parameter {self._unfilled[0].name!r} may "
                "be waiting for it. If that is the agent's memory, call the parameter 'state'. "
                "Otherwise return the actions alone."
            )
        # Without `**kwargs`, `predict` has no way to take the value back, so it is no memory.
        return second if self._forwards else None
