"""Gymnasium tasks with one dial: seeded noise on the transition function.

Importing the package registers its ids. numba and the rest load when they are first needed.
"""

# pandas needs this module, which cannot be imported once the main thread has ended.
import concurrent.futures.thread  # noqa: F401

import lazy_loader

from gridnoise_gym.registry import register_built_in

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register_built_in()
