"""The one error that users see, and how programs show it."""

import difflib
import logging
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress


class InputError(Exception):
    """Something that the user can mend: what is wrong and where, then the cure."""

    def __init__(self, problem: str, cure: str) -> None:
        super().__init__(problem, cure)
        self.problem = problem
        self.cure = cure

    def __str__(self) -> str:
        return f"{self.problem}\n{self.cure}"


class SettingError(InputError):
    """An error about one key of params.yaml. A command with options names its own instead."""

    def __init__(self, setting: str, fault: str, cure: str, option_cure: str = "") -> None:
        super().__init__(f"params.yaml, {setting}: {fault}", cure)
        self.args = setting, fault, cure, option_cure  # so that it pickles
        self.setting, self.fault, self.option_cure = setting, fault, option_cure or cure


def suggest(word: str, valid: Iterable[str]) -> str:
    """A cure for an unknown name: the nearest valid one, or all of them."""
    choices = list(valid)
    nearest = difflib.get_close_matches(word, choices, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Use one of: {', '.join(choices)}." if choices else "Remove it."


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 10) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@contextmanager
def _stopped_by_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind as Ctrl-C does, so child processes and temporary files go."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        if hasattr(signal, "SIGCHLD"):  # torch raises if the signal ended a loader worker
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # DVC and terminals often send a second one, which would cut the cleaning up short.
        if len(received) == 1 or number == signal.SIGINT:
            raise KeyboardInterrupt

    numbers = [n for n in signal.Signals if n.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    is_main = threading.current_thread() is threading.main_thread()
    heeded = [n for n in numbers if is_main and signal.getsignal(n) != signal.SIG_IGN]  # nohup
    before = {number: signal.signal(number, stop) for number in heeded}
    try:
        yield
    except BaseException as error:
        # A worker or Java that got the signal too may have failed first.
        if not received and not isinstance(error, KeyboardInterrupt):
            raise
        with suppress(OSError):  # after SIGHUP, the terminal is gone
            print("Stopped.", file=sys.stderr)
        sys.exit(128 + (received[0] if received else signal.SIGINT))
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def command_line() -> Iterator[None]:
    """Log to standard error, and turn the user's errors into one message and exit status 1."""
    logger = logging.getLogger("vstory")
    handler = logging.StreamHandler(sys.stderr)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with _stopped_by_signals():
            yield
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if error.errno is None or isinstance(error, BrokenPipeError):
            raise
        file = f"{error.filename}: " if error.filename else ""
        sys.exit(
            f"error: {file}{error.strerror}.\n"
            "Check the path, its permissions and the free space, then run again."
        )
    except RuntimeError as error:
        # torch is not imported here, and only a process that has it can raise its error.
        if not isinstance(error, getattr(sys.modules.get("torch"), "OutOfMemoryError", ())):
            raise
        sys.exit(
            f"error: {str(error).partition(' GPU ')[0]}\n"
            "Stop other programs on the GPU, or lower compute.micro_batch for training, or "
            "batch_size for another stage. Then run again."
        )
    finally:
        logger.removeHandler(handler)
