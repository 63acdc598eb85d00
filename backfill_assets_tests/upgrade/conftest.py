import shutil
from pathlib import Path

import pytest

from backfill_assets_tests.sandbox import Shop


@pytest.fixture
def inherit(tmp_path):
    """Opens one of the shops that `write.py` stored in format 1."""

    def unpacked(name):
        shop = Shop(tmp_path / name)
        shutil.unpack_archive(Path(__file__).with_name(f"{name}.zip"), shop.root)
        shop.deliveries = 100
        return shop

    return unpacked
