"""Remote use, through an sshd on loopback with throwaway keys."""

import getpass
import pathlib
import shlex

import pytest

from harness import IS_ROOT, SOURCE, clock, free_port, is_listening, run, state_of, wait_for

pytestmark = pytest.mark.extra


@pytest.fixture
def ssh(processes, folder):
    """The start of an ssh command line; it reads no configuration and no key of the user's."""
    port = free_port()
    for key in "host", "client":
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    if IS_ROOT:
        pathlib.Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    settings = [f"ListenAddress=127.0.0.1:{port}", f"HostKey={folder}/host", "PidFile=none",
                f"AuthorizedKeysFile={folder}/client.pub", "StrictModes=no", "UsePAM=no",
                "AuthenticationMethods=publickey", "AcceptEnv=LC_ALL"]
    processes.start("/usr/sbin/sshd", "-D", "-e", "-f", "/dev/null", *(f"-o{each}" for each in settings))
    wait_for(lambda: is_listening(port))
    return shlex.join(["ssh", "-F", "/dev/null", "-p", str(port), "-i", f"{folder}/client",
                       "-l", getpass.getuser(), f"-oUserKnownHostsFile={folder}/known",
                       "-oIdentitiesOnly=yes", "-oIdentityAgent=none", "-oBatchMode=yes",
                       "-oSendEnv=LC_ALL"])


def test_live_view_through_a_pipe(dprof, terminal, steady, ssh, folder):
    remote = shlex.quote(f"echo $$ > {folder}/pid; exec {dprof} record -p {steady.pid} -o -")
    screen = terminal(f"{ssh} 127.0.0.1 {remote} | {dprof} replay -")
    screen.until(lambda text: clock(text, "LIVE") >= 3 and "major" in text)
    # ssh reads the same terminal, and would take some of these if dprof let it.
    for tab in ["Threads", "Modules", "Tree", "Callers", "Flame", "History", "Lines", "Addresses",
                "Functions"] * 2:
        screen.press("Tab")
        screen.until(f"[{tab}]")
    screen.press("q")
    screen.until("exit status 0")
    wait_for(lambda: state_of(int((folder / "pid").read_text())) in (None, "Z"))
    assert steady.poll() is None


def test_pipe_ends_with_the_recording(dprof, terminal, steady, ssh):
    screen = terminal(f"{ssh} 127.0.0.1 {dprof} record -p {steady.pid} -d 1 -o - | {dprof} replay -")
    screen.until(lambda text: "REPLAY 00:01" in text and "major" in text and "dprof:" not in text)


def test_replay_on_the_remote_machine(dprof, terminal, ssh, needs_root):
    """An sshd without privileges can't hand a terminal over."""
    screen = terminal(f"{ssh} -t 127.0.0.1 {dprof} replay {SOURCE}/tests/data/version-1.dprof")
    screen.until("sixty")
    screen.press("Tab")
    screen.until("t60")
    screen.press("q")
    screen.until("exit status 0")
