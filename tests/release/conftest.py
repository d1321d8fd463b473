import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FGC_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def archive(in_a_folder_of_its_own):
    """The release's archive, which is unpacked here."""
    (path,) = Path(os.environ["FGC_RELEASE"]).glob("*.tar.gz")
    subprocess.run(["tar", "-xf", path, "--strip-components=1"], check=True)
    return path


@pytest.fixture
def mpi_environment(in_a_folder_of_its_own):
    """For a job whose ranks are all on this machine."""
    return os.environ | {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        # Shared memory only, and no spinning, since other tests want the cores.
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,sm",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    }
