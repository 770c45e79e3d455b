import os
from functools import cache

import pytest
from hypothesis import settings

from mt_dist.environment import set_torch_environment

# These are read on import, so they are set before a test module imports torch or `datasets`.
set_torch_environment()
os.environ["HF_HUB_OFFLINE"] = "1"  # no test reaches the network
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the xdist workers already use all cores
# Otherwise, a fresh installation compiles torch's sources again in each subprocess.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection():
    """Runs before the kernels are imported, and not in xdist's controller, which needs no torch."""
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session", autouse=True)
def isolate_caches(tmp_path_factory):
    os.environ["MT_DIST_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["HF_HOME"] = str(tmp_path_factory.mktemp("hf"))


@pytest.fixture(scope="session")
def translator():
    from helpers import BUNDLE

    from mt_dist import Translator

    return Translator(BUNDLE)


@pytest.fixture(scope="session")
def get_shared_run(tmp_path_factory):
    """`train_in_process`, once for each list of overrides. Copy the run before changing it."""
    from helpers import train_in_process

    return cache(lambda *overrides: train_in_process(tmp_path_factory.mktemp("run"), *overrides))
