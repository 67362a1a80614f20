from tests.fetch.conftest import host  # noqa: F401
