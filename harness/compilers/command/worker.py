"""Runs a command behind isolation, and leaves none of its processes behind."""

import subprocess
from pathlib import Path

# It leads the command's process group, and kills the group when its input ends: that is, when the
# command is done, and also when this process is killed, which no handler here could see.
_GUARD = ["/bin/sh", "-c", "read line; kill -s KILL 0"]


def run_command(arguments: list[str], folder: str, files: dict[str, bytes]) -> int:
    """The exit code of the command, run in a new `folder` that holds `files`."""
    Path(folder).mkdir(exist_ok=True)
    for name, content in files.items():
        Path(folder, name).write_bytes(content)
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0) as guard:
        return subprocess.call(arguments, cwd=folder, stdin=subprocess.DEVNULL, process_group=guard.pid)
