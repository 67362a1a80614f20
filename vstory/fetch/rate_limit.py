"""One rate limit that all workers share."""

import threading
import time


class RateLimit:
    def __init__(self, rate: float, longest_gap: float) -> None:
        self._gap = self._shortest_gap = 1 / rate
        self._longest_gap = max(longest_gap, self._gap)
        self._next = self._resume = time.monotonic()
        self._queue = threading.Lock()

    def wait(self) -> None:
        """Block until a request may be sent."""
        with self._queue:
            while (early := max(self._next, self._resume) - time.monotonic()) > 0:
                time.sleep(early)  # a pause may begin meanwhile
            self._next = time.monotonic() + self._gap

    def slow_down(self, pause: float) -> None:
        """Hold back every request for `pause` seconds, and then go on at half the rate."""
        self._resume = max(self._resume, time.monotonic() + pause)
        self._gap = min(2 * self._gap, self._longest_gap)

    def speed_up(self) -> None:
        self._gap = max(0.9 * self._gap, self._shortest_gap)
