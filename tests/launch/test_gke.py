import os
import signal
import sys

JOB = ("gke.sh", "--name=run", "--cluster=c", "--location=l", "--image=i", "--compute-type", "v6e-16")
# Kubernetes expands $(NAME) and $$ in a container's command, which gcluster hands to bash.
CONTAINER = r"""
import os, re, sys
command = sys.argv[-1].removeprefix("--command=")
command = re.sub(r"\$\$|\$\((\w+)\)", lambda m: os.environ.get(m[1], m[0]) if m[1] else "$", command)
os.execvp("bash", ["bash", "-c", command])
"""


def test_python_is_the_containers_first_process_and_gets_the_same_text(machine, awkward):
    (machine.root / "container.py").write_text(CONTAINER)
    machine.stub("gcluster", f'echo $$ > first; exec "{sys.executable}" -S container.py "$@"')
    launcher = machine.start(*JOB, "--service-account=trainer", "--", *awkward, PLAN="wait")
    machine.wait_until(machine.starts)
    [start] = machine.starts()
    assert start["arguments"] == [*awkward, "--distributed"]
    assert start["environment"]["JAX_COMPILATION_CACHE_DIR"] == "gs://bucket/it's a run/compile-cache"
    assert start["environment"]["JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES"] == "none"

    os.kill(int((machine.root / "first").read_text()), signal.SIGTERM)
    launcher.communicate(timeout=30)
    assert launcher.returncode == 42
    flags = "--compute-type=v6e-16 --restart-on-exit-codes=42,134,137,139,143 --service-account=trainer"
    flags += " --grace-period=5m --mount=/dev/shm:/dev/shm:rw"
    assert machine.calls("gcluster", "job", "submit", *JOB[1:5], *flags.split())
