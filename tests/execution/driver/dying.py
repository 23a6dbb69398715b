"""Kills a driver or a supervisor just before, or just after, its Nth call that changes the disk or starts a process.

python dying.py kill COMMAND CONFIG    a server: each N on stdin forks the command, and its exit code goes to stdout
python dying.py full COMMAND CONFIG    the same, but the Nth call fails as on a full disk
"""

import errno
import os
import signal
import sys

WRITES = {"write", "flush", "fsync", "truncate", "replace", "rename", "mkdir", "unlink", "rmdir", "symlink", "chmod"}
WRITES |= {"utime", "sendfile", "fork_exec", "posix_spawnp"}


def die_at(moment, fault="kill"):
    def step():
        nonlocal moment
        moment -= 1
        if moment == 0 and fault == "full":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if moment == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def is_write(function):
        owner = getattr(function, "__self__", None)
        on_disk = type(owner).__name__ in ("module", "FileIO", "BufferedWriter") or hasattr(owner, "buffer")
        return on_disk and owner not in (sys.stdout, sys.stderr) and function.__name__ in WRITES

    def on_call(frame, event, function):
        if (event == "c_call" or (event, fault) == ("c_return", "kill")) and is_write(function):
            step()

    def on_open(event, arguments):
        if event == "open" and arguments[2] & os.O_CREAT:
            step()

    sys.addaudithook(on_open)
    sys.setprofile(on_call)


def serve(fault, command, config):
    import bocli.config.load
    import bocli.interface.cli.run
    import bocli.interface.cli.steer

    bocli.config.load.load_config(config)  # builds the validator once, and not in each slow, profiled fork
    for line in sys.stdin:
        if not (child := os.fork()):
            os.dup2(2, 1)
            die_at(int(line), fault)
            bocli.interface.cli.group([command, config])
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
