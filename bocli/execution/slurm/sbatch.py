"""Submitting a job: sbatch's arguments, the batch script, and the meaning of sbatch's errors."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence

from bocli.errors import BocliError, InputError
from bocli.execution.executor import QueueFull
from bocli.execution.job import Job
from bocli.execution.slurm.commands import call, complaint
from bocli.execution.slurm.queue import job_name
from bocli.execution.slurm.states import JOB_IDS

# sbatch exits with 1 whatever went wrong, so only its text tells these cases apart.
_NO_ANSWER = re.compile(
    r"timed out|Unable to contact|Zero Bytes|Connection re|temporarily|standby mode|Transport endpoint|"
    r"Communication .* failure|Unexpected (missing socket|message)",
    re.IGNORECASE,
)
_QUEUE_FULL = re.compile(r"(Max|Grp)Submit|rate limit|unable to accept job|job queue full|MaxJobCount", re.IGNORECASE)
# This message covers every accounting limit. A line before it may name the limit, such as QOSMaxCpuPerJobLimit.
_ANY_LIMIT = "job submit limit"
_NAMED_LIMIT = re.compile(r"\b(QOS|Assoc|Max)[A-Z]\w+")


def check(options: Sequence[str]) -> list[str]:
    """Try the options without submitting a job. Returns warnings, and raises InputError if Slurm refuses them."""
    answer = call(["sbatch", *_arguments(options), "--test-only"], "#!/bin/bash\ntrue\n")
    if answer.returncode == 0:
        return []
    if _is_queue_full(answer.stderr):
        return [f"Slurm takes no more jobs for now, so the executor's options are unchecked: {complaint(answer)}"]
    if _NO_ANSWER.search(answer.stderr):
        return [f"Slurm does not answer, so the executor's options are unchecked: {complaint(answer)}"]
    raise InputError(f"Slurm refuses the executor's options: {complaint(answer)}")


def submit(job: Job, options: Sequence[str]) -> None:
    """Submit the job. If sbatch gets no answer or is killed, the job may exist all the same, and the queue decides."""
    log = _literal_pattern(str(job.file("supervisor.log")))
    ours = [f"--job-name={job_name(job)}", f"--chdir={job.file('')}", f"--output={log}", f"--error={log}"]
    ours += ["--open-mode=append", "--no-requeue"]
    answer = call(["sbatch", *_arguments(options), *ours], _batch_script(job), job.spec.workdir)
    if answer.returncode <= 0:
        return
    if _is_queue_full(answer.stderr):
        if job.revoke():
            raise QueueFull(f"Slurm takes no more jobs for now: {complaint(answer)}")
    elif not _NO_ANSWER.search(answer.stderr) and job.revoke():
        raise BocliError(f"Slurm refuses the job: {complaint(answer)}")


def _is_queue_full(error: str) -> bool:
    return bool(_QUEUE_FULL.search(error)) or (_ANY_LIMIT in error and not _NAMED_LIMIT.search(error))


def _literal_pattern(path: str) -> str:
    """The filename pattern of sbatch(1) that stands for exactly this path. Any backslash turns off the % symbols."""
    if "\\" in path:
        return path.replace("\\", "\\\\")
    return path.replace("%", "%%")


def _batch_script(job: Job) -> str:
    # srun inherits sbatch's --export through SLURM_EXPORT_ENV. With NONE, the job's `env` would not reach its tasks.
    return (
        "#!/bin/bash\n"
        "export SLURM_EXPORT_ENV=ALL\n"
        "unset SRUN_EXPORT_ENV SLURM_TIME_FORMAT ${!SQUEUE_*}\n"
        f"export BOCLI_SUPERVISOR_SQUEUE={shlex.quote(shutil.which('squeue') or 'squeue')}\n"
        f"{{ echo $SLURM_JOB_ID >> {shlex.quote(str(job.file(JOB_IDS)))}; }} 2>/dev/null\n"
        f"exec {shlex.join(job.supervisor_command())}\n"
    )


def _arguments(options: Sequence[str]) -> list[str]:
    """The options as sbatch's arguments, without --wait. Raises InputError for any that picks another cluster."""
    words = [word for option in options for word in _words(option)]
    elsewhere = [word for word in words if re.fullmatch(r"--clusters?(=.*)?|-M.*", word)]
    if os.environ.get("SBATCH_CLUSTERS", "") not in ("", os.environ.get("SLURM_CLUSTERS")):
        elsewhere.append("the variable SBATCH_CLUSTERS")
    if elsewhere:
        raise InputError(
            f"{elsewhere[0]} may send jobs to a cluster where bocli cannot follow them. "
            "Remove it, and run bocli on a login node of the cluster that is to run the jobs."
        )
    return [word for word in words if word not in ("--wait", "-W")]


def _words(option: str) -> list[str]:
    """The arguments in one option: `--mem 4G` is two, and `--comment=a b` is one."""
    return shlex.split(option) if re.fullmatch(r"--?[\w-]+ [^'\"\\]*", option) else [option]
