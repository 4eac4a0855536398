import shutil
from pathlib import Path

import openturns as ot
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    ot.RandomGenerator.SetSeed(0)


@pytest.fixture
def fixture_copy(tmp_path):
    """Opening an old journal upgrades it, so tests work on copies."""
    return lambda name: shutil.copy(Path(__file__).with_name("fixtures") / name, tmp_path)
