"""Real programs give the same output and status with hooks as without, and their heaps are seen."""

import http.client
import os
import signal

import pytest

from harness import PATIENCE_S, free_port, is_listening, nginx_command, run, wait_for
from reruns import statistical
from sites import own_errors
from suites import extra

PYTHON = """
import concurrent.futures, ctypes, json, subprocess, sys
with concurrent.futures.ThreadPoolExecutor(3) as pool:
    print(sum(pool.map(lambda n: len(json.loads(json.dumps(list(map(str, range(n)))))), range(300))))
print(subprocess.run(["sort"], input=b"b\\na\\n", capture_output=True).stdout)
sys.exit(3)
"""
SQL = """
create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)
insert into t select i, hex(i * 7919 % 10007) from n;
create index tb on t(b);
select count(distinct b), max(b) from t;
select * from missing;
"""
GIT = """
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_{AUTHOR,COMMITTER}_{NAME=a,EMAIL=a@b,DATE='1000000000 +0000'}
git init -q -b main && for n in 100 200; do seq $n > file; git add file; git commit -qm $n; done
git gc -q && git log --stat && git grep -c 7 && git diff --exit-code --stat HEAD~
"""
CXX = """
echo '#include <vector>
int main() { return std::vector<int>(5, 7)[4]; }' > a.cc && g++ -O1 a.cc && cksum a.out && ./a.out
"""
BASH = """
declare -A squares; for i in {1..2000}; do squares[$i]=$((i * i)); done
exec 7> >(sort -n | tail -1); printf '%s\\n' "${squares[@]}" >&7; exec 7>&-; wait $!
echo "$(echo nested | tr a-z A-Z)"; ls /proc/self/fd; missing-command; exit 9
"""
NODE = """
const { Worker } = require('worker_threads'), zlib = require('zlib');
const text = JSON.stringify(Array.from({ length: 20000 }, (_, i) => ({ i })));
console.log(require('child_process').execSync('echo child').toString());
zlib.gzip(text, (_, packed) => new Worker('require("worker_threads").parentPort.postMessage(6 * 7)', { eval: true })
    .on('message', answer => { console.log(answer, packed.length); process.exitCode = 4; }));
"""
# Each has its command, its status, and the start of the name of a module that must be seen to allocate.
PROGRAMS = {
    "python3": (["env", "PYTHONMALLOC=malloc", "/usr/bin/python3", "-c", PYTHON], 3, "python3"),
    "sqlite3": (["sqlite3", "file.db", SQL], 1, "libsqlite3"),
    "git": (["bash", "-c", GIT], 1, "git"),
    "g++": (["sh", "-c", CXX], 7, "cc1plus"),
    "bash": (["bash", "-c", BASH], 9, "bash"),
    "node": (["node", "-e", NODE], 4, ("node", "libnode")),
}


def assert_heap_was_seen(snapshot, module, most_cut=0.02):
    modules = snapshot.rows("modules", "--metric", "alloc-count")
    assert sum(row["total"] for row in modules if row["module"].startswith(module)) > 100
    stacks = snapshot.stacks("--metric", "alloc-count")
    cut = sum(count for stack, count in stacks.items() if stack[0] == "[truncated]")
    with statistical():
        assert cut < most_cut * sum(stacks.values())
    assert not snapshot.info()["dropped"]


@pytest.mark.parametrize("name", [name if name in ("python3", "bash") else extra(name) for name in PROGRAMS])
def test_commands(record, folder, name):
    command, status, module = PROGRAMS[name]
    for place in "alone", "hooked":
        (folder / place).mkdir()
    alone = run(*command, status=status, cwd=folder / "alone")
    snapshot = record("--", *command, status=status, cwd=folder / "hooked")
    assert alone.stdout
    assert snapshot.done.stdout == alone.stdout
    assert own_errors(snapshot.done.stderr) == own_errors(alone.stderr)
    # A stack is cut at JavaScript's frames, which have no unwind tables.
    assert_heap_was_seen(snapshot, module, most_cut=0.15 if name == "node" else 0.02)


def serve_nginx(start, folder):
    port = free_port()
    server, answers = start(*nginx_command(folder, port, "gzip on; gzip_types *;")), []
    wait_for(lambda: is_listening(port))
    for path in ["/page", "/missing"] * 20:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
        connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
        response = connection.getresponse()
        answers.append((response.status, response.read()))
        connection.close()
    assert [status for status, _ in answers[:2]] == [200, 404]
    os.kill(int((folder / "server.pid").read_text()), signal.SIGQUIT)
    return answers, server


def serve_redis(start, folder):
    """Its allocator is jemalloc, and it saves in a forked child."""
    port = free_port()
    server = start("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder,
                   "--logfile", "log")
    client = ["redis-cli", "-h", "127.0.0.1", "-p", port]
    wait_for(lambda: is_listening(port))
    commands = [f"set key{i} {'x' * i}x" for i in range(300)] + [
        "eval \"return string.rep('ab', 20)\" 0", "strlen key200", "memory usage key200", "dbsize", "bgsave"]
    answers = run(*client, input="\n".join(commands)).stdout
    wait_for(lambda: "Background saving terminated with success" in (folder / "log").read_text())
    assert "mem_allocator:jemalloc" in run(*client, "info", "memory").stdout
    run(*client, "shutdown", "nosave")
    (folder / "log").unlink()
    (folder / "dump.rdb").unlink()
    return answers, server


@pytest.mark.extra
@pytest.mark.parametrize("serve, module", [(serve_nginx, "nginx"), (serve_redis, "redis")], ids=["nginx", "redis"])
def test_servers(record, processes, folder, serve, module):
    snapshot, outcomes = record.new_snapshot(), []
    for prefix in [], [snapshot.dprof, "record", "-o", snapshot.path, "--"]:
        answers, server = serve(lambda *command: processes.start(*prefix, *command), folder)
        output, errors = server.communicate(timeout=PATIENCE_S)
        outcomes.append((server.returncode, output, own_errors(errors), answers))
    assert outcomes[1] == outcomes[0]
    assert outcomes[0][0] == 0
    assert_heap_was_seen(snapshot, module)
