"""Running the checks, each in a process of its own, so that a crash or a hang is a finding too."""

import multiprocessing
import signal
import time
from collections.abc import Iterator, Mapping
from importlib import import_module
from multiprocessing.connection import Connection

from vstory.core.errors import InputError
from vstory.doctor.findings import Finding
from vstory.doctor.needs import Needs

# Each module has `check(needs)`, which yields findings.
CHECKS = {name: f"vstory.doctor.{name}" for name in ("device", "weights", "faces", "java", "disk")}


def run_checks(
    needs: Needs, seconds: float, checks: Mapping[str, str] = CHECKS
) -> Iterator[Finding]:
    """All checks run at once. Those that have not ended after `seconds` are stopped."""
    deadline, context, started = (
        time.monotonic() + seconds,
        multiprocessing.get_context("spawn"),
        [],
    )
    try:
        for topic, module in checks.items():
            receiver, sender = context.Pipe(duplex=False)
            process = context.Process(target=_run, args=(topic, module, needs, sender))
            process.start()
            sender.close()
            started.append((topic, process, receiver))
        for topic, process, receiver in started:
            try:
                while receiver.poll(max(0, deadline - time.monotonic())):
                    if (finding := receiver.recv()) is None:
                        break
                    yield finding
                else:
                    cure = "If the machine is only busy or its disk slow, raise --timeout."
                    yield Finding("failed", topic, f"did not finish in {seconds:g} s.", cure)
            except EOFError:
                process.join()
                cure = "See its output above. If there is none, free some memory."
                yield Finding("failed", topic, f"crashed with status {process.exitcode}.", cure)
    finally:
        for _, process, _ in started:
            process.kill()
            process.join()


def _run(topic: str, module: str, needs: Needs, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to answer
    try:
        for finding in import_module(module).check(needs):
            sender.send(finding)
    except InputError as error:
        sender.send(Finding("failed", topic, error.problem, error.cure))
    except ImportError as error:
        cure = (
            "Install vstory with its extra `pipeline`: in its source, `pip install '.[pipeline]'`."
        )
        sender.send(Finding("failed", topic, f"{error}.", cure))
    sender.send(None)
