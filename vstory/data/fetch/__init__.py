"""Downloading data sets, and how hard a download may press a host."""

from dataclasses import dataclass

from vstory.core.errors import InputError

_RANGES = {"rate": (0.001, 1e6), "workers": (1, 64), "retries": (0, 20), "timeout": (0.01, 3600)}


@dataclass(frozen=True)
class Limits:
    rate: float = 10  # requests a second, over all workers
    workers: int = 4
    retries: int = 4
    timeout: float = 30  # seconds of silence
    backoff: float = 1  # the first retry is at once; retry N waits backoff * 2**(N-1) seconds

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if not least <= (value := getattr(self, name)) <= most:
                raise InputError(
                    f"--{name} is {value:g}.", f"Give a number from {least:g} to {most:,.0f}."
                )
