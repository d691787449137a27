import pytest

from tests.files.support import eventful_match


@pytest.fixture(scope="session")
def played():
    return eventful_match()


@pytest.fixture
def save(tmp_path):
    """Writes bytes to a read-only file, and checks afterwards that no tool has changed them."""
    saved = {}

    def save(data):
        path = tmp_path / f"file-{len(saved)}"
        path.write_bytes(data)
        path.chmod(0o400)
        saved[path] = data
        return path

    yield save
    assert all(path.read_bytes() == data for path, data in saved.items())
