import numpy as np
import pytest

from ovton_jax.data.feature_cache import FeatureCache

IMAGE = np.arange(1, 49, dtype=np.uint8).reshape(4, 4, 3)


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize(
    ("damage", "expected_call_count"),
    [
        pytest.param(lambda content: content, 1, id="intact"),
        pytest.param(lambda content: b"", 2, id="empty"),
        pytest.param(lambda content: content[:-9], 2, id="truncated"),
        pytest.param(lambda content: bytes(len(content)), 2, id="zeroed"),
        pytest.param(lambda content: content[:-30] + bytes(20) + content[-10:], 2, id="partly zeroed"),
    ],
)
def test_only_a_damaged_entry_is_computed_again(tmp_path, has_checksum, damage, expected_call_count):
    calls = []
    cache = FeatureCache(tmp_path, lambda image: calls.append(image) or image / 2)
    features = cache(IMAGE)
    [path] = tmp_path.iterdir()
    if not has_checksum:
        np.save(path, features)  # as 0.4.0 wrote it
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        np.testing.assert_array_equal(cache(IMAGE), IMAGE / 2)
    assert len(calls) == expected_call_count
