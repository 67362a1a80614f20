import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["DVC_NO_ANALYTICS"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):  # they share the cores
    os.environ["OMP_NUM_THREADS"] = str(max(1, os.cpu_count() // int(workers)))

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]
SLOW_FIXTURES = {"browser", "real_data"}


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, help="run the long form of the fault tests")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("pipeline") or SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # The long files start first, so that all workers end at about the same time.
    long = {item.path for item in items if item.get_closest_marker("pipeline")}
    items.sort(key=lambda item: item.path not in long)


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        reason = f"the real VWP and VIST samples are not in {folder}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return folder


@pytest.fixture(scope="session")
def cpu():
    from vstory.core.devices import choose_hardware
    from vstory.core.settings import RuntimeSettings

    return choose_hardware(RuntimeSettings(device="cpu", precision="fp32"))


@pytest.fixture(scope="session")
def stores(tmp_path_factory, cpu):
    from tests.models.toy import make_stores

    return make_stores(tmp_path_factory.mktemp("stores"), cpu)


@pytest.fixture(scope="module")
def browser():
    from tests.browser import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture
def seeded():
    import torch

    torch.manual_seed(0)
