import pytest

from tests.study.studies import write_data, write_system


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture
def systems(tmp_path):
    return [
        write_system(tmp_path, "zebra_model", ["[male0] ran .", "he fell .", "it rained ."]),
        write_system(tmp_path, "yak_model", ["Tom swam.", "He sank.", "It snowed."]),
    ]
