import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from dejanav.cli import main

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of public scenes, logs and benchmark episodes."""
    folder = Path(os.environ.get("DEJANAV_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "episodes").is_dir():
        pytest.skip("the shared data is not at ../shared or DEJANAV_SHARED")
    return folder.resolve()


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command line in a scratch folder, checks its exit status, and returns its output."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout if status == 0 else result.output

    return invoke
