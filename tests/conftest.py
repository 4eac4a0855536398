import shutil
from pathlib import Path

import openturns as ot
import pytest
from hypothesis import settings

from otttn.inference import tuning

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seeded():
    ot.RandomGenerator.SetSeed(0)


@pytest.fixture
def hasty(monkeypatch, request):
    """Short chains and searches, for tests of what happens around a fit. A slow test keeps the real ones."""
    if request.node.get_closest_marker("slow"):
        return
    for name, value in {"CHAIN_STEPS": 40, "DRAWS": 3, "IDLE_ROUNDS": 2, "HIGHEST_COPIED_RANK": 8}.items():
        monkeypatch.setattr(tuning, name, value)


@pytest.fixture
def fixture_copy(tmp_path):
    """Opening an old journal upgrades it, so tests work on copies."""
    return lambda name: shutil.copy(Path(__file__).with_name("fixtures") / name, tmp_path)
