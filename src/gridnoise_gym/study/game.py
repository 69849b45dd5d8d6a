"""A game that a person plays, on the same env that agents play."""

from typing import NamedTuple

from gridnoise_gym import registry
from gridnoise_gym.noise import is_noisy
from gridnoise_gym.study.screens import Json, Moment, screen_of


class PlayedStep(NamedTuple):
    """The result of one step of a game. `outcome` is None until the game is over."""

    action: float
    reward: float
    jumped: bool
    blocked: bool
    outcome: str | None
    details: Json


class ChosenAction(NamedTuple):
    """An action that the player chose, with the game and its score before it."""

    action: float
    before: Moment
    score: float


class Game:
    """An env together with its screen. The same seed and actions always give the same game.

    In a `timed` game, a step can be missed.
    """

    def __init__(self, env_id: str, arguments: Json, timed: bool = False) -> None:
        self.timed = timed
        self._env = registry.make(env_id, arguments)
        self._live_state = self._env.get_wrapper_attr("state_records")[0]
        self.screen = screen_of(self._env.get_wrapper_attr("task"))
        context = self._env.get_wrapper_attr("context")
        jumps = {name: getattr(context, name) for name in ("mean", "std", "density")}
        self.slips, self.jumps = context.slip > 0, is_noisy(jumps)
        self.step_limit = self._env.spec.max_episode_steps if self._env.spec else None

    def start(self, seed: int) -> None:
        """Reset the env with this seed to begin a new game, with a score of 0."""
        observation, self._info = self._env.reset(seed=seed)
        self.now = Moment(seed, 0, self._live_state.copy(), observation)
        self.score = self.reward = 0.0
        self.outcome: str | None = None
        self.last_choice: ChosenAction | None = None  # None after a missed step too

    def legal_actions(self) -> list[bool] | None:
        """Tell for each action whether it is legal now, or return None if the env has no mask."""
        mask = self._info.get("action_mask")
        return None if mask is None else list(map(bool, mask))

    def step(self, action: float, missed: bool = False) -> PlayedStep:
        """Take one action in the env, update the score, and return what the step did.

        A `missed` step stands in for a choice that was not made in time, and earns nothing.
        """
        before, mask = self.now, self._info.get("action_mask")
        self.last_choice = None if missed else ChosenAction(action, before, self.score)
        observation, reward, terminated, truncated, self._info = self._env.step(action)
        self.now = Moment(before.seed, before.steps + 1, self._live_state.copy(), observation)
        self.reward = 0.0 if missed else float(reward)
        self.score += self.reward
        if terminated:
            self.outcome = "won" if self._info["is_success"] else "ended"
        elif truncated:
            self.outcome = "step_limit"
        details = self.screen.details(before, self.now)
        if self.timed:
            details["missed"] = int(missed)
        if self.slips:
            details["slipped"] = int(self._info["slipped"])
        return PlayedStep(
            action,
            self.reward,
            bool(self._info["jumped"]),
            mask is not None and not mask[action],
            self.outcome,
            details,
        )
