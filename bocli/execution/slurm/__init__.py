"""Jobs on Slurm. A job lives while the queue has a job of its name, whatever its id."""

from bocli.execution.slurm.executor import SlurmExecutor

__all__ = ["SlurmExecutor"]
