import pytest

from tests import toy
from tests.review.people import Desk


@pytest.fixture
def desk(workspace, tmp_path):
    """A run of the toy data waits for four votes."""
    toy.load(workspace, tmp_path)
    assert toy.run(workspace, tmp_path).waiting
    return Desk(workspace)
