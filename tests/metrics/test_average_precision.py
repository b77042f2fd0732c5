import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ovton_jax.metrics.average_precision import AveragePrecision


def annotation(image, box, category, **more):
    size = box[2:] - box[:2]
    return {"image_id": image, "category_id": int(category), "bbox": [*box[:2], *size], "area": size.prod(), **more}


def test_it_matches_pycocotools():
    rng, ours, truths, detections = np.random.default_rng(0), AveragePrecision(), [], []
    for image in range(40):
        corners = rng.uniform(0, 60, (3, 2))
        true_boxes, true_categories = np.hstack([corners, corners + rng.uniform(50, 90, (3, 2))]), rng.choice(4, 3)
        boxes, scores = true_boxes.repeat(2, 0) + rng.normal(0, 4, (6, 4)), rng.random(6)
        categories = np.where(rng.random(6) < 0.2, rng.choice(5, 6), true_categories.repeat(2))
        categories[categories == 3] = 4  # one category is never found, and another never there
        true, found = slice(0 if image == 5 else 3), slice(0 if image == 6 else 6)
        ours.add(boxes[found], scores[found], categories[found], true_boxes[true], true_categories[true])
        truths += [annotation(image, *each) for each in zip(true_boxes[true], true_categories[true], strict=True)]
        detections += [annotation(image, boxes[at], categories[at], score=scores[at]) for at in range(6)[found]]

    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(40)],
        "categories": [{"id": category} for category in range(5)],
        "annotations": [{**each, "id": number, "iscrowd": 0} for number, each in enumerate(truths, 1)],
    }
    coco.createIndex()
    theirs = COCOeval(coco, coco.loadRes(detections), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    expected = theirs.eval["precision"][:, :, :4, 0, -1].mean((1, 2))
    assert expected[0] > 0.3
    np.testing.assert_allclose(ours.at_each_overlap(), expected, atol=1e-12)
