"""Cutting streams into batches."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    stream = iter(items)
    while batch := list(islice(stream, size)):
        yield batch


def cut(items: list[T], lengths: Iterable[int]) -> list[list[T]]:
    """Cut a list into consecutive parts of these lengths."""
    stream = iter(items)
    return [list(islice(stream, length)) for length in lengths]


def prefetched(work: Callable[[T], U], items: Iterable[T], ahead: int) -> Iterator[U]:
    """`map` on threads, never more than `ahead` results early, so that memory stays flat."""
    pending: deque[Future[U]] = deque()
    with ThreadPoolExecutor() as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
