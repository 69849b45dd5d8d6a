import gc
import os
import runpy
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["helpers.cuda_fixtures"]

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the test processes fill the cores already

# The processes that tests start run this file too, because it is on their import path.
STARTUP = Path(__file__).parent / "helpers/startup"
runpy.run_path(str(STARTUP / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(STARTUP)]))

for profile, examples in {"quick": 40, "long": 1000}.items():
    settings.register_profile(
        profile,
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection would search all the imported libraries.


@pytest.fixture
def shortcuts():
    """Run the test's jobs in this process, and draw only the kinds of figure that are new."""
    from helpers.shortcuts import each_figure_drawn_once, jobs_in_this_process

    with jobs_in_this_process(), each_figure_drawn_once():
        yield


@pytest.fixture(scope="module")
def browser():
    from helpers.study import CHROMIUM, chromium

    if not CHROMIUM:
        pytest.skip("there is no chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def data_folder():
    """Public data files, which are not part of the project."""
    folder = os.environ.get("GRIDNOISE_TEST_DATA")
    if not folder:
        pytest.skip("GRIDNOISE_TEST_DATA is not set")
    return Path(folder)
