"""HTTP downloads that keep to a rate, try again, and give up on a host that is down."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Literal
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import HTTPError, InvalidHeader, MaxRetryError

from vstory.core.errors import InputError
from vstory.data.fetch import Limits

log = logging.getLogger(__name__)


_FAILURES_IN_A_ROW = 8
_LONGEST_BACKOFF = 60
_LONGEST_PAUSE = 3600
_MOST_REDIRECTS = 10
_MOST_BYTES = 256 * 2**20
_MOST_TIMEOUTS = 20  # for a whole answer, since a trickle never times out
_TEMPORARY = (407, 408, 425, 429, *range(500, 600))

Check = Callable[[bytes, bool], None]  # of a body, and whether its length was announced
On429 = Literal["wait", "move on", "count as dead"]


class DeadLinkError(Exception):
    """Asking again would change nothing."""


class RefusedError(DeadLinkError):
    """A 403, or no image: the link is dead, unless the host has begun to refuse everything."""


class FailedError(Exception):
    """A later try may work."""


class BusyError(FailedError):
    """The host answered 429. It is alive, and may well serve another link."""


class HostDownError(Exception):
    """The link was not tried."""


class RateLimit:
    """One rate limit that all workers share."""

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


class Client:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.down: dict[str, str] = {}  # why each host was given up
        self._rate_limit = RateLimit(limits.rate, longest_gap=2 * limits.backoff)
        self.refused: set[str] = set()
        self.unjudged: set[str] = set()  # links refused before their host had served any
        self._working: dict[str, str] = {}  # by host, a link that it has served
        self._answered: set[str] = set()
        self._failures: Counter[str] = Counter()
        self._retry = urllib3.Retry(
            limits.retries,
            backoff_factor=limits.backoff,
            backoff_max=_LONGEST_BACKOFF,
            backoff_jitter=limits.backoff / 4,
        )

    def note_working(self, url: str) -> None:
        with suppress(DeadLinkError):
            self._working[_host(url)] = url

    def require(self, url: str, cure: str) -> bytes:
        """Download a file without which there is no data set."""
        log.info("Downloading %s", url)
        try:
            return self._get_with_retries(url, None, "wait")
        except (DeadLinkError, FailedError) as error:
            raise InputError(f"{url}: {error}.", cure) from None

    def download(self, url: str, check: Check | None = None, on_429: On429 = "wait") -> bytes:
        """The body at `url`. `check` may raise this module's errors, if the content is wrong."""
        if (host := _host(url)) in self.down:
            raise HostDownError
        try:
            try:
                body = self._get_with_retries(url, check, on_429)
            except RefusedError as error:
                self.refused.add(url)
                self._require_welcome(url, check, str(error))
                raise
        except (DeadLinkError, BusyError):
            self._failures[host] = 0
            raise
        except FailedError as error:
            self._failures[host] += 1
            if host not in self._answered or self._failures[host] >= _FAILURES_IN_A_ROW:
                self.down.setdefault(host, str(error))
            raise
        self._failures[host], self._working[host] = 0, url
        self._rate_limit.speed_up()
        return body

    def _require_welcome(self, refused: str, check: Check | None, reason: str) -> None:
        """Raise FailedError, unless the host still serves a link that it served before."""
        if (host := _host(refused)) not in self._working:
            self.unjudged.add(refused)
            raise FailedError(reason)
        try:
            self._get_with_retries(self._working[host], check, "wait")
        except RefusedError:
            self.down.setdefault(host, f"{reason}, even for a link that worked before")
            raise FailedError(reason) from None
        except DeadLinkError:
            pass  # that link is gone too, but the host says so as usual

    def _get_with_retries(self, url: str, check: Check | None, on_429: On429) -> bytes:
        retry = self._retry
        while True:  # urllib3's own loop would skip the rate limit, and a body that is cut off
            self._rate_limit.wait()
            try:
                return self._get(url, check, retry, on_429)
            except FailedError as error:
                if on_429 == "move on" and retry.history and isinstance(error, BusyError):
                    raise
                try:
                    retry = retry.increment("GET", url)
                except MaxRetryError:
                    raise error from None
            retry.sleep()

    def _get(self, url: str, check: Check | None, retry: urllib3.Retry, on_429: On429) -> bytes:
        host, timeout = _host(url), self.limits.timeout
        try:
            for _ in range(_MOST_REDIRECTS):
                with _pool(_proxy(url), self.limits.workers).request(
                    "GET", url, retries=False, timeout=timeout, preload_content=False
                ) as response:
                    self._answered.add(host)
                    if response.status == 429 and on_429 == "count as dead":
                        raise DeadLinkError("HTTP 429, and every other size is gone")
                    if not (location := response.get_redirect_location()):
                        self._require_success(response, host, retry)
                        return _read(response, timeout * _MOST_TIMEOUTS, check)
                _host(url := urljoin(url, location))
                # Flickr's placeholder is a sound picture, so only its address gives it away.
                if "photo_unavailable" in urlsplit(url).path:
                    raise DeadLinkError("leads to Flickr's 'photo unavailable' picture")
        except ValueError as error:
            raise DeadLinkError(f"is or leads to no valid link ({error})") from None
        except HTTPError as error:
            raise FailedError(_reason(error)) from None
        raise DeadLinkError("redirects in a loop")

    def _require_success(
        self, response: urllib3.BaseHTTPResponse, host: str, retry: urllib3.Retry
    ) -> None:
        reason = f"HTTP {response.status}"
        if response.status == 429 or (response.status == 503 and "Retry-After" in response.headers):
            try:
                seconds = retry.get_retry_after(response) or 0
            except InvalidHeader:
                seconds = 0
            if seconds > _LONGEST_PAUSE:
                raise InputError(
                    f"{host} asks for no more requests for over an hour "
                    f"({reason}, Retry-After: {response.headers['Retry-After']}).",
                    "Run the command again after that, with a lower --rate. It resumes.",
                )
            if seconds > self.limits.backoff:
                log.warning("%s asks for a pause of %.0f s (%s).", host, seconds, reason)
            self._rate_limit.slow_down(max(seconds, self.limits.backoff, retry.get_backoff_time()))
        if response.status == 429:
            raise BusyError(reason)
        if response.status in _TEMPORARY:
            raise FailedError(reason)
        if response.status >= 300:
            raise (DeadLinkError if response.status in (404, 410) else RefusedError)(reason)


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.netloc.lower()
    except ValueError:
        pass
    raise DeadLinkError("is or leads to no http or https link")


def _proxy(url: str) -> str | None:
    return None if proxy_bypass(_host(url)) else getproxies().get(urlsplit(url).scheme)


@cache
def _pool(proxy: str | None, size: int) -> urllib3.PoolManager:
    headers = {"User-Agent": "vstory-fetch"}
    if not proxy:
        return urllib3.PoolManager(headers=headers, maxsize=size)
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        auth = urllib3.util.parse_url(proxy).auth
        login = urllib3.make_headers(proxy_basic_auth=auth and unquote(auth))
        return urllib3.ProxyManager(proxy, headers=headers, proxy_headers=login, maxsize=size)
    except ValueError:  # which would otherwise list every link as dead
        raise InputError(
            "http_proxy or https_proxy is no http or https address.", "Mend it, or unset it."
        ) from None


def _read(response: urllib3.BaseHTTPResponse, seconds: float, check: Check | None) -> bytes:
    body, deadline = bytearray(), time.monotonic() + seconds
    announced = response.chunked or response.length_remaining is not None
    try:
        while len(body) + (response.length_remaining or 0) <= _MOST_BYTES:
            if not (chunk := response.read1(2**16)):
                if check:
                    check(bytes(body), announced)
                return bytes(body)
            body += chunk
            if time.monotonic() > deadline:
                raise FailedError("arrives too slowly")
    except HTTPError as error:
        raise FailedError(f"was cut off ({_reason(error)})") from None
    raise DeadLinkError(f"is larger than {_MOST_BYTES >> 20} MiB")


def _reason(error: BaseException) -> str:
    """The system's own words, which urllib3 wraps in several layers."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
