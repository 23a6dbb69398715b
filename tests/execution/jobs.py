"""Jobs made by hand, for testing the executors without a driver."""

import secrets

from bocli.execution.executors import LocalExecutor
from bocli.execution.job import Job, JobSpec
from bocli.setup.scripts import CONTROL
from tests.bench import until

WAITING = "echo $$ > pid; touch ready; until [ -e go ]; do sleep 0.05; done"


def make_job(folder, script, control=CONTROL, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    defaults = {"executor": "local", "env": {}, "timeout": 120, "watched": [], "guarded": []}
    paths = {"folder": str(folder), "workdir": str(folder)}
    spec = JobSpec(secrets.token_hex(8), steps=[script], script=script, **paths, **defaults | fields)
    return Job.create(folder, spec, control)


def final_state(executor, job):
    until(lambda: not executor.poll([job])[0].phase.live)
    return executor.poll([job])[0]


def run_locally(job):
    executor = LocalExecutor()
    executor.launch(job)
    return final_state(executor, job)


def change_supervisor(monkeypatch, change):
    """Has each job's supervisor run the Python code that `change` makes of its own."""
    sound = Job.supervisor_command

    def command(job):
        words = sound(job)
        index = words.index("-c") + 1
        return [*words[:index], change(words[index]), *words[index + 1 :]]

    monkeypatch.setattr(Job, "supervisor_command", command)
