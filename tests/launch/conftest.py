"""A machine of stub programs. Its PATH has no real cloud or cluster tool, so no test can reach one."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parents[2] / "launch"
TOOLS = "awk bash cat cksum cp dirname env flock id ln mkdir mktemp realpath rm sed setpriv setsid sh sleep tr true"
TRAINER = """
import json, os, signal, sys, time

if sys.argv[-1] == "--dry-run":
    sys.exit(int(os.environ.get("CHECK_STATUS", 0)))
# Each start of a host takes the next word of its plan: an exit status, "wait" for SIGTERM, or "hang" through it.
host = os.environ.get("JAX_PROCESS_ID") or os.environ.get("HOST", "0")
with open(f"{os.environ['MACHINE']}/starts/{host}", "a+") as starts:
    starts.seek(0)
    action = os.environ.get(f"PLAN_{host}", os.environ["PLAN"]).split()[len(starts.readlines())]
    signal.signal(signal.SIGTERM, signal.SIG_IGN if action == "hang" else lambda *_: os._exit(42))
    pids = [os.getpid()]
    if "WITH_HELPER" in os.environ:
        pids.append(os.spawnl(os.P_NOWAIT, sys.executable, sys.executable, "-Sc", "import time; time.sleep(60)"))
    print(json.dumps({"arguments": sys.argv[1:], "environment": dict(os.environ), "pids": pids}), file=starts)
print("training on host", host, flush=True)
if action.isdigit():
    sys.exit(int(action))
time.sleep(60)
"""


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Machine:
    def __init__(self, root):
        self.root = root
        for folder in ("bin", "starts", "tmp", "site/ovton_jax"):
            (root / folder).mkdir(parents=True)
        for tool in TOOLS.split():
            (root / "bin" / tool).symlink_to(shutil.which(tool))
        (root / "site/ovton_jax/train.py").write_text(TRAINER)
        (root / "calls").touch()
        self.stub("python", f'exec {shlex.quote(sys.executable)} -BS "$@"')
        self.environment = {
            "PATH": str(root / "bin"),
            "PYTHONPATH": str(root / "site"),
            "TMPDIR": str(root / "tmp"),
            "MACHINE": str(root),
            "PLAN": "0",
        }

    def stub(self, name, body=""):
        """Installs a bash program that logs its call and then runs `body`."""
        path = self.root / "bin" / name
        path.unlink(missing_ok=True)
        log = f'printf -v call "%q " {name} "$@"; echo "$call" >> "$MACHINE/calls"'
        path.write_text(f"#!/usr/bin/env bash\nset -e\n{log}\n{body}\n")
        path.chmod(0o755)

    def shorten_sleeps(self):
        self.stub("sleep")

    def calls(self, *words):
        """The logged calls that have all these words."""
        calls = (line.replace("\\,", ",").split() for line in (self.root / "calls").read_text().splitlines())
        return [call for call in calls if set(words) <= set(call)]

    def start(self, script, *arguments, **environment):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [LAUNCH / script, *arguments], cwd=self.root, env=self.environment | environment, **pipes
        )

    def run(self, script, *arguments, **environment):
        process = self.start(script, *arguments, **environment)
        output = process.communicate(timeout=50)
        return subprocess.CompletedProcess(process.args, process.returncode, *output)

    def starts(self):
        """What each start of the trainer saw, in order of host."""
        texts = [path.read_text() for path in sorted((self.root / "starts").iterdir())]
        return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]

    def survivors(self):
        return [pid for start in self.starts() for pid in start["pids"] if alive(pid)]

    def wait_until(self, condition):
        for _ in range(3000):
            if condition():
                return
            time.sleep(0.01)
        pytest.fail("The stub machine never reached the expected state.")


@pytest.fixture
def machine(tmp_path):
    if sys.platform != "linux":
        pytest.skip("the launchers' hosts run Linux")
    machine = Machine(tmp_path)
    # A script cannot trap an interrupt that the test runner ignores, as it does when run in the background.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield machine
    signal.signal(signal.SIGINT, previous)
    for pid in machine.survivors():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def awkward():
    """Arguments for train that a careless layer would split, expand or run."""
    return [
        "--workdir=gs://bucket/it's a run/",
        *(
            "two  words",
            "",
            "'",
            '"',
            "\\",
            "\\'",
            "a\nb\n",
            "é",
            "*",
            "~",
            "#",
            "&",
            "!!",
            "{a,b}",
            "%s",
            "--",
            "--help",
        ),
        *("$(echo ran)", "`echo ran`", "; echo ran", "ends;", "$PATH", "$(PATH)", "$$", "$"),
    ]
