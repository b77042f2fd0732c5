"""Writes drawn labels in the encodings of real data sets. The tables are the sets' own, not the package's."""

import json

import numpy as np
from PIL import Image

from ovton_jax.labels import JOINTS

LIP_COLOURS = [
    *[(0, 0, 0), (128, 0, 0), (255, 0, 0), (0, 85, 0), (170, 0, 51), (255, 85, 0), (0, 0, 85), (0, 119, 221)],
    *[(85, 85, 0), (0, 85, 85), (85, 51, 0), (52, 86, 128), (0, 128, 0), (0, 0, 255), (51, 170, 221), (0, 255, 255)],
    *[(85, 255, 170), (170, 255, 85), (255, 255, 0), (255, 170, 0), (170, 170, 50)],
]
PASCAL_COLOURS = [
    *[(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128), (128, 0, 128), (0, 128, 128), (128, 128, 128)],
    *[(64, 0, 0), (192, 0, 0), (64, 128, 0), (192, 128, 0), (64, 0, 128), (192, 0, 128), (64, 128, 128)],
    *[(192, 128, 128), (0, 64, 0), (128, 64, 0), (0, 192, 0), (128, 192, 0)],
]
PART_COLOURS = [
    *[(0, 0, 0), (37, 60, 163), (20, 80, 194), (4, 97, 223), (8, 110, 221), (14, 122, 216), (20, 132, 212)],
    *[(15, 144, 208), (11, 156, 203), (6, 166, 198), (22, 173, 185), (38, 179, 172), (55, 185, 159), (86, 187, 144)],
    *[(114, 189, 130), (145, 191, 116), (170, 189, 105), (192, 188, 96), (216, 186, 86), (228, 192, 74)],
    *[(240, 199, 60), (252, 206, 46), (251, 220, 36), (250, 235, 25), (249, 251, 14)],
]
# ATR's id for each of ours. It has no gloves, coat, socks or neck.
TO_ATR = np.array([0, 1, 2, 0, 3, 4, 7, 4, 0, 6, 11, 17, 5, 11, 14, 15, 12, 13, 9, 10], np.uint8)
_ARMS = ["nose", "neck", "right_shoulder", "right_elbow", "right_wrist", "left_shoulder", "left_elbow", "left_wrist"]
_LEGS = ["right_hip", "right_knee", "right_ankle", "left_hip", "left_knee", "left_ankle"]
COCO_18, BODY_25 = [*_ARMS, *_LEGS, *[""] * 4], [*_ARMS, "mid_hip", *_LEGS, *[""] * 10]


def save(path, array, palette=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(array)
    if palette is not None:
        image.putpalette(np.array(palette, np.uint8).tobytes())
    image.save(path, **({"quality": 95} if path.suffix == ".jpg" else {}) | options)
    return path


def save_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def coloured(ids, palette):
    return np.array(palette, np.uint8)[ids]


def iuv(photo):
    return np.dstack([photo.body, np.rint(photo.uv * 255).astype(np.uint8)])


def keypoints(joints, order):
    """As OpenPose writes them: zeros for a joint that it did not find."""
    rows = dict(zip(JOINTS, joints.tolist(), strict=True))
    return np.array([rows[name] if name in rows and rows[name][2] > 0 else [0, 0, 0] for name in order], float)
