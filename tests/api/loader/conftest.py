import pytest

from seqtool.devices.cache import cache_folder


@pytest.fixture(autouse=True)
def default_cache(tmp_path, monkeypatch):
    """The loader's default cache, in a folder of the test's own. Compiled kernels stay where they are."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "home").mkdir()
    cache_folder()
    monkeypatch.setattr("seqtool.api.loader.cache.cache_folder", lambda: str(tmp_path / "home"))
    return tmp_path / "home" / "loader"
