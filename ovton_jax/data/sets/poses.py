"""OpenPose's and DressCode's keypoint files, as our joints."""

import json
from pathlib import Path

import numpy as np

from ovton_jax.errors import InputError

# The rows of `JOINTS` among COCO's 18 keypoints and BODY_25's.
_ROWS = {18: [0, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10], 25: [0, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11]}
_DRESSCODE_EXTENT = (384, 512)  # its keypoints were found on photos of half their size


def read_pose(path: Path, size: tuple[int, ...]) -> np.ndarray | None:
    """The most confident person's joints, at NaN where one was not found, or None if there is nobody."""
    try:
        content = json.loads(path.read_bytes())
        if "keypoints" in content:
            scale = [*np.divide(size[1::-1], _DRESSCODE_EXTENT), 1]
            people = [np.array(content["keypoints"], float).reshape(-1, 4)[:, :3] * scale]
        else:
            lists = (person.get("pose_keypoints_2d") or person["pose_keypoints"] for person in content["people"])
            people = [np.array(values, float).reshape(-1, 3) for values in lists]
        people = [rows[_ROWS[len(rows)]] for rows in people if len(rows)]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} does not hold 18 or 25 OpenPose keypoints ({error!r}).") from error
    if not people:
        return None
    joints = max(people, key=lambda rows: rows[:, 2].sum()).astype(np.float32)
    found = (joints > 0).all(axis=1)
    if not found.any():
        return None
    if (joints[found, :2] > size[1::-1]).any(axis=1).mean() > 0.5 or (joints[found, :2] <= 1).all():
        raise InputError(f"{path} is not in the pixels of its photo, which is {size[1]}x{size[0]}.")
    joints[~found] = np.nan, np.nan, 0
    joints[:, 2] = joints[:, 2].clip(0, 1)
    return joints
