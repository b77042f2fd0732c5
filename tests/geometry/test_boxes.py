import jax
import numpy as np
import pytest

from ovton_jax.geometry.boxes import anchor_grid, box_iou, decode_boxes, encode_boxes, non_maximum_suppression


def random_boxes(rng, count):
    corner = rng.integers(0, 20, (count, 2))
    return np.concatenate([corner, corner + rng.integers(1, 30, (count, 2))], 1)


def counted_iou(first, second):
    masks = np.zeros((2, 50, 50), bool)
    for mask, (x1, y1, x2, y2) in zip(masks, (first, second), strict=True):
        mask[y1:y2, x1:x2] = True
    return masks.all(0).sum() / masks.any(0).sum()


def test_iou_equals_a_count_of_pixels():
    boxes = random_boxes(np.random.default_rng(0), 12)
    expected = [[counted_iou(first, second) for second in boxes] for first in boxes]
    np.testing.assert_allclose(box_iou(boxes[:, None], boxes), expected, atol=1e-6)
    assert box_iou(np.zeros(4), np.zeros(4)) == 0


def test_anchors_are_ordered_by_row_column_side_and_ratio():
    anchors = anchor_grid((2, 3), 16, (0.5, 2), (0.25, 1)).reshape(2, 3, 2, 2, 4)
    np.testing.assert_allclose(anchors[0, 0, 0, 1], [4, 4, 12, 12])
    np.testing.assert_allclose(anchors[1, 2, 1, 0], [40 - 32, 24 - 8, 40 + 32, 24 + 8])


def test_offsets_follow_r_cnn_and_decode_to_their_box():
    anchor, box = np.array([0.0, 0, 10, 20]), np.array([0.0, 10, 20, 20])
    offsets = encode_boxes(box, anchor)
    np.testing.assert_allclose(offsets, [0.5, 0.25, np.log(2), np.log(0.5)], atol=1e-6)
    np.testing.assert_allclose(decode_boxes(offsets, anchor), box, atol=1e-5)
    assert np.isfinite(decode_boxes(np.full(4, 1e3, np.float32), anchor)).all()


@pytest.mark.parametrize("count", [5, 60])
def test_suppression_equals_a_plain_loop(count):
    rng = np.random.default_rng(1)
    boxes, scores = random_boxes(rng, 50), rng.random(50)
    expected = []
    for index in np.argsort(-scores):
        if all(counted_iou(boxes[index], boxes[kept]) <= 0.31 for kept in expected):
            expected.append(index)
    assert 5 < len(expected) < 50
    indices, exists = jax.jit(non_maximum_suppression, static_argnums=2)(boxes, scores, count, 0.31)
    assert indices.shape == (count,)
    assert indices[exists].tolist() == expected[:count]
