"""The same MDPs behind gymnax's interface. JAX is imported when a function is first called."""

from gridnoise_gym.jax.functions import evaluate, make, stack_params

__all__ = ["evaluate", "make", "stack_params"]
