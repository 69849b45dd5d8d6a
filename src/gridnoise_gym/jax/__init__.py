"""The same MDPs behind gymnax's interface. JAX is imported when a function is first called."""

from gridnoise_gym.jax.functions import evaluate, for_jaxued, make, optimal_returns, stack_params

__all__ = ["evaluate", "for_jaxued", "make", "optimal_returns", "stack_params"]
