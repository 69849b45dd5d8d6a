"""Limits on the rate of requests. No caller can use up an allowance that another player needs."""

from collections import OrderedDict
from collections.abc import Callable

_MOST_REMEMBERED = 20_000


class RefusedError(Exception):
    """The refusal of a request, with an HTTP status and a message for the participant."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Allowances:
    """A rate limiter with one token bucket for each key.

    `rate` gives the number of requests a second, and how many may come at once. When there are too
    many keys, the one that has been quiet for longest is forgotten, which only refills its bucket.
    """

    def __init__(self, rate: tuple[float, float], clock: Callable[[], float]) -> None:
        (self._rate, self._most), self._clock = rate, clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def spend(self, key: str) -> None:
        """Count one request against a key's allowance, or raise `RefusedError` if none is left."""
        now = self._clock()
        left, then = self._buckets.pop(key, (self._most, now))
        left = min(left + (now - then) * self._rate, self._most)
        self._buckets[key] = (left - 1 if left >= 1 else left), now
        if len(self._buckets) > _MOST_REMEMBERED:
            self._buckets.popitem(last=False)
        if left < 1:
            raise RefusedError(429, "Too many requests. Wait a moment.")
