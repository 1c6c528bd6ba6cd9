"""A PostgreSQL server on loopback. It refuses to run as root."""

import pathlib
import signal

from harness import AS_NOBODY, IS_ROOT, PATIENCE_S, free_port, run, wait_for


class Postgres:
    def __init__(self, processes, folder):
        self.processes, self.port = processes, free_port()
        self.tools = max(pathlib.Path("/usr/lib/postgresql").glob("*/bin"))
        user = AS_NOBODY if IS_ROOT else []
        run(*user, self.tools / "initdb", "--no-sync", "-A", "trust", "-U", "tester", folder / "data", cwd=folder)
        self.process = processes.start(*user, self.tools / "postgres", "-D", folder / "data", "-h", "127.0.0.1", "-p", self.port,
                                       "-k", folder, "-c", "shared_memory_type=mmap", "-c", "dynamic_shared_memory_type=mmap",
                                       cwd=folder)
        wait_for(lambda: run(*self.client("select 1"), status=None).returncode == 0)

    def client(self, statement):
        return [self.tools / "psql", "-XAt", "-h", "127.0.0.1", "-p", self.port, "-U", "tester", "-c", statement, "postgres"]

    def query(self, statement):
        return run(*self.client(statement)).stdout.strip()

    def start_session(self, statement):
        return self.processes.start(*self.client(statement))

    def stop(self):
        """Its children have sessions of their own, so only it can end them."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(PATIENCE_S)
