import os
import sys
from pathlib import Path

import pytest
from helpers import TINY
from hypothesis import HealthCheck, settings

import neurosim
from neurosim.cli import main
from neurosim.io.bundled import PHOTOGRAPHS

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=100, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEUROSIM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def outside_data():
    if "NEUROSIM_TEST_DATA" not in os.environ:
        pytest.skip("NEUROSIM_TEST_DATA is not set")
    return Path(os.environ["NEUROSIM_TEST_DATA"])


@pytest.fixture(scope="session")
def small():
    return neurosim.load_model("standard-small")


@pytest.fixture(scope="session")
def tiny():
    return neurosim.learn("standard-small", PHOTOGRAPHS, rule="imprint", settings=TINY)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder and return what it printed, or with `fails` its one line of error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("sys.unraisablehook", sys.unraisablehook)  # so that it is put back

    def run(*arguments, fails=False, partly=False):
        monkeypatch.setattr("sys.argv", ["neurosim", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        if not fails:
            assert not stop.value.code, printed.err
            return printed.out
        assert stop.value.code.startswith("error: ")
        assert "\n" not in stop.value.code
        assert bool(printed.out) == partly
        return stop.value.code

    return run
