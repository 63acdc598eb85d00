"""What a killed command leaves in the system's temporary folder goes with the next erasure."""

import tempfile
from dataclasses import dataclass

import pytest

from backfill_assets.store.temporary import remove_abandoned, temporary_folder
from backfill_assets_tests.erasure.conftest import NAME
from backfill_assets_tests.erasure.traces import traces
from backfill_assets_tests.promises.children import Child, Pause


@dataclass
class PauseIn(Pause):
    folder: str = ""

    def __call__(self, pipe):
        tempfile.tempdir = self.folder
        super().__call__(pipe)


@pytest.fixture
def temporary(tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    return folder


@pytest.mark.slow
def test_an_erasure_reaches_the_files_of_a_killed_publish(with_her, temporary, monkeypatch):
    with_her.configure(publish={"iceberg": {"path": "lake", "tables": ["mart.orders"]}})
    pause = PauseIn("backfill_assets.publish.iceberg.data_files._measured", folder=str(temporary))
    child = Child(with_her, "run", trouble=pause)
    assert child.heard() == "paused"
    child.kill()
    assert any(file.startswith(str(temporary)) for file in traces(with_her, NAME, temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))

    with_her.erase_and_approve()

    assert traces(with_her, NAME, temporary) == []


def test_a_folder_in_use_stays_and_so_does_a_persons_own(temporary, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    (own := temporary / "backfill-demo").mkdir()
    with temporary_folder("test") as in_use:
        for folder in (own, in_use):
            (folder / "rows").touch()

        remove_abandoned()

        assert (in_use / "rows").exists()
    assert list(temporary.iterdir()) == [own]
