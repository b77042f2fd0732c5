import jax
import numpy as np
from scipy.special import expit

from ovton_jax.labels import CATEGORIES
from ovton_jax.models.retinanet import AnchorOutputs, RetinaNet, best_detections, detect_garments
from ovton_jax.models.trunk import FROZEN


def test_the_papers_pyramid_has_nine_anchors_a_cell_from_32_to_813_pixels():
    def anchors():
        network = RetinaNet("resnet10", 4, width=4, tower_depth=1)
        outputs, _ = network.init_with_output(jax.random.key(0), np.zeros((1, 256, 128, 3), np.float32))
        assert outputs.logits.shape == (1, len(outputs.anchors), len(CATEGORIES))
        assert outputs.offsets.shape == (1, len(outputs.anchors), 4)
        return outputs.anchors

    boxes = np.asarray(jax.jit(anchors)())
    sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(-1))
    assert len(boxes) == 9 * (32 * 16 + 16 * 8 + 8 * 4 + 4 * 2 + 2 * 1)
    np.testing.assert_allclose([sides.min(), sides.max()], [32, 813], atol=0.5)


def test_an_untrained_network_scores_the_prior_on_a_frame_that_32_does_not_divide():
    network = RetinaNet(FROZEN, 2, width=4, tower_depth=1, first_level=4, last_level=6)
    rng = np.random.default_rng(0)
    image, features = rng.uniform(-1, 1, (2, 64, 48, 3)), rng.normal(size=(2, 4, 3, 6))
    found = jax.jit(lambda key: detect_garments(network, network.init(key, image, features), image, features, 3))(
        jax.random.key(0)
    )
    assert found.boxes.shape == (2, 3, 4)
    np.testing.assert_allclose(found.scores, 0.01, rtol=0.15)


def test_a_garment_is_one_detection_whatever_its_anchors_call_it():
    anchors = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10]], np.float32)
    logits = np.array([[[0.0, 1, -9], [3, -1, -9], [-9, -9, 2]]], np.float32)
    offsets = np.zeros((1, 3, 4), np.float32)
    offsets[0, 2, 1] = 0.5
    found = best_detections(AnchorOutputs(logits, offsets, anchors), count=3)
    np.testing.assert_allclose(found.boxes[0, :2], [[1, 0, 11, 10], [20, 5, 30, 15]])
    np.testing.assert_allclose(found.scores[0], [*expit(logits[0, 1:]), [0, 0, 0]], atol=1e-6)
    assert found.categories[0, :2].tolist() == [0, 2]
