import os

import pytest
from harness import Fgc


@pytest.fixture
def fgc(tmp_path):
    return Fgc(os.environ["FGC"], tmp_path)
