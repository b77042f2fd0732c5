import os
import subprocess
import sys

# A process of its own, since JAX reads the cache's settings once.
DAMAGE_AND_RECOMPILE = """
import pathlib, jax, numpy as np
from ovton_jax import runtime

runtime.use_compile_cache()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

def count_cache_hits():
    jax.clear_caches()
    events.clear()
    for length in (2, 3):
        assert jax.jit(lambda x: x + 1)(np.zeros(length)).tolist() == [1] * length
    return events.count("/jax/compilation_cache/cache_hits")

print(count_cache_hits())
path = min((runtime.cache_folder() / "compiled").glob("*-cache"))
content = path.read_bytes()
for damaged in (b"", content[:-9], bytes(len(content))):
    path.write_bytes(damaged)
    print(count_cache_hits(), count_cache_hits())
"""


def test_a_damaged_entry_is_rebuilt_without_a_warning_and_the_others_are_kept(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    environment["XDG_CACHE_HOME"] = str(tmp_path)
    command = [sys.executable, "-c", DAMAGE_AND_RECOMPILE]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert process.stdout.splitlines() == ["0", "1 2", "1 2", "1 2"]
    assert "Warning" not in process.stderr
