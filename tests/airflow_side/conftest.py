import pytest

from tests import wheel


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return wheel.build(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="session")
def installed(built, tmp_path_factory):
    return wheel.install(built, tmp_path_factory.mktemp("installed"))
