import getpass
import shlex
import socket
import subprocess

import pytest
from support.cpp_tools import need, run
from support.waiting import wait_for

SSHD = "/usr/sbin/sshd"


@pytest.fixture
def ssh(tmp_path):
    """The start of a command that runs on a server of the test's own, on loopback."""
    need("ssh")
    need(SSHD)
    for key in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "server").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nPidFile none\nUsePAM no\n"
        f"AuthorizedKeysFile {tmp_path}/user.pub\nStrictModes no\nPasswordAuthentication no\n"
        "KbdInteractiveAuthentication no\nPermitUserRC no\n"
    )
    (tmp_path / "client").write_text(
        f"Host board\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nBatchMode yes\n"
        f"IdentityFile {tmp_path}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
        f"UserKnownHostsFile {tmp_path}/known\n"
    )
    log = tmp_path / "log"
    log.touch()
    with subprocess.Popen([SSHD, "-D", "-f", tmp_path / "server", "-E", log]) as server:
        try:
            wait_for(lambda: server.poll() is not None or "listening" in log.read_text())
            if server.poll() is not None:
                pytest.skip(f"sshd does not start here: {log.read_text()}")
            yield shlex.join(["ssh", "-T", "-F", str(tmp_path / "client"), "board"])
        finally:
            server.terminate()
