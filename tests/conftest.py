import os

import pytest
from support.harness import Fgc

# A test that names a count of threads gets that count, however few cores are free.
os.environ["FGC_EXACT_THREADS"] = "1"


@pytest.fixture
def fgc(tmp_path):
    return Fgc(os.environ["FGC"], tmp_path)
