import numpy as np

from ovton_jax.metrics.detection import detection_scores, landmark_scores


def test_recall_needs_the_right_category_and_a_place_among_the_best():
    truth = np.array([[[0, 0, 10, 10], [20, 0, 30, 10], [0, 0, 10, 8]]], np.float32)
    found = np.array([[[0, 0, 10, 8], [20, 0, 30, 6], [20, 0, 30, 10]]], np.float32)
    scores = detection_scores(found, np.array([[3, 5, 4]]), truth, np.array([[3, 4, -1]]))
    np.testing.assert_allclose(scores["box_iou"], [[0.8 + 0.6], [2]], rtol=1e-6)
    np.testing.assert_array_equal(scores["recall"], [[1], [2]])


def test_landmark_errors_are_relative_to_the_garment():
    points, known = np.array([[[3.0, 4], [0, 30], [99, 99]]]), np.array([[True, True, False]])
    scores = landmark_scores(points, np.zeros((1, 3, 2)), known, np.array([[10.0, 10, 110, 410]]))
    np.testing.assert_allclose(scores["error"], [[(5 + 30) / 200], [2]], rtol=1e-6)
    np.testing.assert_array_equal(scores["pck"], [[1], [2]])
