import pytest

from tests.commands.conftest import lowtide, office, start  # noqa: F401
from tests.edge import trees


@pytest.fixture
def plant(tmp_path, monkeypatch):
    """Adds files to the tree that stands for /sys."""
    monkeypatch.setenv("LOWTIDE_SYSFS", str(tmp_path / "sys"))
    return lambda *parts: [trees.plant(tmp_path / "sys", part) for part in parts]
