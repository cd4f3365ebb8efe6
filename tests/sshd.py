"""A real sshd on loopback, with keys and configs of its own."""

import getpass
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support import tool, wait_until

from opconform.targets.processes import Program

HOST = "opconform-test"


@contextmanager
def sshd(folder):
    """Yields a config for `ssh -F`, in which the server is called HOST."""
    server = tool("/usr/sbin/sshd")
    for key in ("host_key", "user_key"):
        subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Root's sshd insists on it; its service would make it.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "sshd_config").write_text(
        f'ListenAddress 127.0.0.1:{port}\nHostKey "{folder}/host_key"\nPidFile none\nStrictModes no\n'
        f'AuthorizedKeysFile "{folder}/user_key.pub"\nPasswordAuthentication no\nPermitUserRC no\n'
        f'KbdInteractiveAuthentication no\nSetEnv "HOME={folder}"\n'
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}")
    (folder / "ssh_config").write_text(
        f"Host {HOST}\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nBatchMode yes\n"
        f'IdentityFile "{folder}/user_key"\nIdentitiesOnly yes\nIdentityAgent none\n'
        f'UserKnownHostsFile "{folder}/known_hosts"\nGlobalKnownHostsFile none\nStrictHostKeyChecking yes\n'
        "KexAlgorithms curve25519-sha256\n"
    )
    with Program([server, "-D", "-e", "-f", str(folder / "sshd_config")]) as program:
        wait_until(lambda: "listening" in program.printed() or program.process.poll() is not None)
        assert program.process.poll() is None, program.printed()
        yield folder / "ssh_config"
