"""What `gym.make_vec` calls: it picks the vector env for a device."""

from typing import Any

from gridnoise_gym.core.checks import TooLargeError
from gridnoise_gym.envs.cuda_vector import CudaVectorEnv
from gridnoise_gym.envs.frames import CollectFrames
from gridnoise_gym.envs.vector import NoisyVectorEnv
from gridnoise_gym.kernels.devices import cpu_chosen, resolve_device, say_choice


def make_vector_env(
    num_envs: int, *, device: str = "cpu", **arguments: Any
) -> NoisyVectorEnv | CollectFrames:
    """A `NoisyVectorEnv` on `"cpu"` or `"cuda"`. `"auto"` takes the GPU if the task fits there."""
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
