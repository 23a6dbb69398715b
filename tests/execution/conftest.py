import pytest

from tests.bench import until
from tests.cluster import live_jobs


@pytest.fixture
def empty_queue(slurm):
    yield
    if jobs := live_jobs(slurm):
        slurm("scancel", *jobs)
        until(lambda: not live_jobs(slurm))
