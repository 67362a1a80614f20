"""One rate limit that all workers share."""

import threading
import time


class RateLimit:
    def __init__(self, rate: float) -> None:
        self._gap = 1 / rate
        self._next = self._resume = time.monotonic()
        self._queue = threading.Lock()

    def wait(self) -> None:
        """Block until a request may be sent."""
        with self._queue:
            while (early := max(self._next, self._resume) - time.monotonic()) > 0:
                time.sleep(early)  # a pause may begin meanwhile
            self._next = time.monotonic() + self._gap

    def pause(self, seconds: float) -> None:
        """Hold back every request for this long."""
        self._resume = max(self._resume, time.monotonic() + seconds)
