import pytest

from ovton_jax.errors import InputError
from ovton_jax.training import time_limit


def test_the_rate_decays_over_the_time_left_after_compiling(monkeypatch):
    clock = iter([0, 1, 50, 70, 85, 101])
    monkeypatch.setattr(time_limit, "monotonic", lambda: next(clock))
    limit = time_limit.TimeLimit(100)
    assert [limit.advance(step) for step in range(1, 5)] == pytest.approx([1, 1, 1, 0.5]) and not limit.expired
    assert limit.advance(5) == 0 and limit.expired


def test_a_negative_limit_is_refused():
    with pytest.raises(InputError, match="time_limit"):
        time_limit.TimeLimit(-1)
