import pytest

from tests.study.studies import real_stories, write_data, write_system


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def vwp(real_data):
    return real_data / "vwp"


@pytest.fixture(scope="session")
def written(vwp):
    return real_stories(vwp)


@pytest.fixture
def systems(tmp_path):
    return [
        write_system(tmp_path, "zebra_model", ["[male0] ran .", "he fell .", "it rained ."]),
        write_system(tmp_path, "yak_model", ["Tom swam.", "He sank.", "It snowed."]),
    ]
