"""A Ray cluster of two nodes on loopback, in a process of its own."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.conftest import ROOT

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "none:",  # else a head reports that its reports are off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which keeps it to loopback, on Linux too
}


@contextmanager
def two_nodes():
    """Its process, and the environment that joins it."""
    with TemporaryDirectory(prefix="ray") as home:  # short, since it holds sockets
        # Without this file, a head asks the clouds' metadata services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        models = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        shared = QUIET | token | {"RAY_TMPDIR": home}
        environment = os.environ | shared | {"HOME": home, "HF_HOME": models}
        command = [sys.executable, "-m", __name__]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as process:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:"), address
            yield psutil.Process(process.pid), shared | {"RAY_ADDRESS": address}


def busy_workers(cluster):
    found = []
    for child in cluster.children(recursive=True):
        with suppress(psutil.Error):
            found += [child] if "_Worker.work" in " ".join(child.cmdline()) else []
    return found


if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1"}
    head = node | {"include_dashboard": False}
    nodes = Cluster(initialize_head=True, head_node_args=head)
    nodes.add_node(**node)
    print(nodes.address, flush=True)
    sys.stdin.read()
    nodes.shutdown()
