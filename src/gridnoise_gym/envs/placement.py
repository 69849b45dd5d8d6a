"""The entry point of `gym.make_vec`.

It picks the vector env for a device, and wraps it for the render modes that collect frames.
"""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from gridnoise_gym.core.checks import TooLargeError
from gridnoise_gym.envs.cuda_vector import CudaVectorEnv
from gridnoise_gym.envs.vector import NoisyVectorEnv
from gridnoise_gym.envs.wrappers import AnyVectorWrapper
from gridnoise_gym.kernels.cuda.driver import on_host
from gridnoise_gym.kernels.devices import cpu_chosen, resolve_device, say_choice
from gridnoise_gym.kernels.jit import Array


class CollectFrames(AnyVectorWrapper):
    """A wrapper that keeps each env's frames since its last reset or `render`.

    It does for a vector env what Gymnasium's `RenderCollection` does for a single one.
    """

    keeps_mdp = keeps_problem = True

    def __init__(self, env: NoisyVectorEnv) -> None:
        super().__init__(env)
        self._native = env
        self._frames: list[list[Any]] = [[] for _ in range(env.num_envs)]

    @property
    def render_mode(self) -> str:  # type: ignore[override]
        """The inner env's render mode, with `_list` added."""
        return f"{self.env.render_mode}_list"

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset the envs, and start a new list of frames for each one that is reset."""
        result = self.env.reset(seed=seed, options=options)
        which = on_host("reset_mask", (options or {}).get("reset_mask", [True] * self.num_envs))
        self._collect(np.array(which), np.array(which))
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Take a step, and keep a frame of each env."""
        restarted = self._native.ended
        result = self.env.step(actions)
        if self._native.autoreset_mode is AutoresetMode.SAME_STEP:
            restarted = on_host("ended", result[2] | result[3])
        self._collect(np.ones(self.num_envs, bool), restarted)
        return result

    def render(self) -> tuple[Any, ...]:
        """Return the list of frames collected for each env, and empty those lists."""
        frames, self._frames = self._frames, [[] for _ in self._frames]
        return tuple(frames)

    def _collect(self, moved: Array, restarted: Array) -> None:
        frames = self._native.render()
        for i in np.flatnonzero(moved):
            if restarted[i]:
                self._frames[i] = []
            self._frames[i].append(frames[i])


def make_vector_env(
    num_envs: int, *, device: str = "cpu", **arguments: Any
) -> NoisyVectorEnv | CollectFrames:
    """Make the vector env for `device`, which is `"cpu"`, `"cuda"` or `"auto"`.

    `"auto"` takes the GPU if one works and the task fits there.
    """
    if (mode := arguments.get("render_mode")) in ("rgb_array_list", "ansi_list"):
        arguments["render_mode"] = mode.removesuffix("_list")
        return CollectFrames(_placed(num_envs, device, arguments))
    return _placed(num_envs, device, arguments)


def _placed(num_envs: int, device: str, arguments: dict[str, Any]) -> NoisyVectorEnv:
    said: list[str] = []
    env = None
    if resolve_device(device, said.append) == "cuda":
        try:
            env = CudaVectorEnv(num_envs, **arguments)
        except TooLargeError as error:
            if device == "cuda":
                raise
            said = [cpu_chosen(error)]
    for message in said:
        say_choice(message)
    return env or NoisyVectorEnv(num_envs, **arguments)
