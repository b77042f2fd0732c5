"""Finds the person in a photo: parse, body parts and joints."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from scipy.special import expit, softmax

from ovton_jax.errors import ErrorCode
from ovton_jax.geometry.frames import Frame, box_of, grown_box, resample, upper_body_box
from ovton_jax.geometry.stature import Stature
from ovton_jax.image.fields import grown
from ovton_jax.inference.networks import Network, Window
from ovton_jax.labels import (
    BODY_PART_COUNT,
    FACE,
    HEAD,
    LOWER_CLOTHES,
    SKIN,
    UPPER_CLOTHES,
    LabelledPerson,
    LabelledPhoto,
    LabelMap,
    Mask,
    Parse,
    Picture,
    body_parts,
    joint_pair,
    mask_of,
    move_points,
)
from ovton_jax.models.pspnet import BodyNetwork, Parser

_OVERVIEW_SIDE = 256
_WORTH_A_CLOSER_LOOK = 1.25  # enlargement
_LEAST_WINDOW, _MOST_WINDOWS = 256, 24  # when searching: pixels high, and windows of one size
_LEAST_SHARE = 4e-4  # of the picture, for a torso and for skin and hair
_MIN_LAYER_FRACTION = 0.15  # of the torso, for a jacket and for the top beneath it
_MIN_COAT_FRACTION = 0.4  # of the torso or of the upper arms
_MIN_PRINT_ENCLOSED = 0.9
_TORSO_BACK = 1  # DensePose's part
_LEAST_OTHER_FACE = 0.1  # of the largest face's area, to count as another person's
_MIN_COMPANION_FACE = 0.4  # likewise, for someone beside the person and not far behind them
_MIN_SHOULDER_SPAN = 0.3  # in torso lengths; 99.7% of studio images and 98% of street images have more
_LABELS_SIDE, _SURE = 512, 12.0  # for given labels: their cells along the photo's longer side, and their logit


@dataclass(frozen=True)
class _ClassMap:
    """A network's logits, and the frame of their cells."""

    logits: np.ndarray
    frame: Frame

    @classmethod
    def of(cls, logits: np.ndarray, frame: Frame) -> "_ClassMap":
        return cls(logits, frame.resized(logits.shape[:2]))

    @classmethod
    def of_labels(cls, labels: LabelMap, count: int) -> "_ClassMap":
        """Blurred a little, so that their edges stay smooth when enlarged."""
        frame = Frame.shrunk(labels.shape, _LABELS_SIDE)
        shares = (resample(np.float32(_SURE) * (labels == label), frame.matrix, frame.size) for label in range(count))
        return cls(np.dstack([cv2.GaussianBlur(share, (0, 0), 0.7) for share in shares]), frame)

    def _in(self, frame: Frame, values: np.ndarray) -> np.ndarray:
        return resample(np.ascontiguousarray(values), self.frame.to(frame), frame.size, fill=None)

    def labels(self, frame: Frame) -> LabelMap:
        """Enlarging logits, not labels, gives smooth edges. Only classes that win somewhere need it."""
        best, labels = np.full(frame.size, -np.inf, np.float32), np.zeros(frame.size, np.uint8)
        for label in np.unique(self.logits.argmax(-1)):
            logit = self._in(frame, self.logits[..., label])
            np.copyto(labels, np.uint8(label), where=logit > best)
            np.maximum(best, logit, out=best)
        seen = resample(np.ones(self.frame.size, np.uint8), self.frame.to(frame), frame.size, nearest=True)
        return labels * seen

    def probability(self, frame: Frame, labels: tuple[int, ...]) -> np.ndarray:
        share = softmax(self.logits, axis=-1)[..., labels].sum(-1).clip(1e-5, 1 - 1e-5)
        return expit(self._in(frame, np.log(share / (1 - share))))


@dataclass(frozen=True, eq=False)
class Reading:
    """What the networks saw in one window of a photo. It can be read out in any frame of that photo."""

    picture: Picture
    parse: _ClassMap
    body: _ClassMap
    joints: np.ndarray
    uv: np.ndarray | None  # in the body's cells, if its network predicts it

    def with_labels(self, known: LabelledPhoto) -> "Reading":
        """The photo's own labels take the place of the networks'. Joints at NaN are not known."""
        reading, whole = self, Frame.whole(self.picture.shape)
        if (parse := known.parse) is not None:
            if not (parse == Parse.NECK).any():  # VITON calls the neck background, and DressCode face
                neck = (self.parse.labels(whole) == Parse.NECK) & mask_of(parse, (Parse.BACKGROUND, Parse.FACE))
                parse = np.where(neck, np.uint8(Parse.NECK), parse)
            reading = replace(reading, parse=_ClassMap.of_labels(parse, len(Parse)))
        if known.body is not None:
            body, uv = _ClassMap.of_labels(known.body, BODY_PART_COUNT), self.uv
            if uv is not None:
                uv, cells = (uv, self.body.frame) if known.uv is None else (known.uv, whole)
                uv = resample(uv, cells.to(body.frame), body.frame.size, nearest=True)
            reading = replace(reading, body=body, uv=uv)
        if known.joints is not None:
            reading = replace(reading, joints=np.where(np.isnan(known.joints[:, :1]), self.joints, known.joints))
        return reading

    def through(self, frame: Frame) -> LabelledPerson:
        """The labels of the largest figure."""
        parse, body = self.parse.labels(frame), self.body.labels(frame)
        figure = frame.inside(self.picture.shape) & _largest_figure((parse > 0) | (body > 0))
        joints = np.column_stack([move_points(self.joints[:, :2], frame.matrix), self.joints[:, 2]])
        parse, body, uv = parse * figure, body * figure, self.uv
        if uv is not None:
            uv = resample(uv, self.body.frame.to(frame), frame.size, nearest=True) * (body > 0)[..., None]
        return LabelledPerson(image=frame.picture(self.picture), parse=parse, body=body, uv=uv, joints=joints)

    @cached_property
    def overview(self) -> tuple[Frame, LabelledPerson]:
        frame = Frame.shrunk(self.picture.shape, _OVERVIEW_SIDE)
        return frame, self.through(frame)

    def shows_a_person(self) -> bool:
        _, labels = self.overview
        torso, human = mask_of(labels.body, body_parts("torso")), mask_of(labels.parse, (*SKIN, *HEAD))
        return bool(min(torso.mean(), human.mean()) > _LEAST_SHARE and human.sum() > 0.03 * (labels.parse > 0).sum())

    def shows_a_wearer(self) -> bool:
        """False for a person who is printed on a garment, which then encloses all their skin and hair."""
        parse = self.overview[1].parse
        enclosed = binary_fill_holes(mask_of(parse, (*UPPER_CLOTHES, *LOWER_CLOTHES)))
        return self.shows_a_person() and bool(enclosed[mask_of(parse, (*SKIN, *HEAD))].mean() < _MIN_PRINT_ENCLOSED)

    def shows_jacket_over_top(self) -> bool:
        """False for a closed coat too, which is worn as a top."""
        _, labels = self.overview
        torso = labels.parse[mask_of(labels.body, body_parts("torso"))]
        top_area = mask_of(torso, (Parse.TOP, Parse.DRESS)).sum()
        return has_whole_coat(labels) and bool(top_area > _MIN_LAYER_FRACTION * torso.size)

    def find_fault(self) -> tuple[ErrorCode, str] | None:
        """Why the person cannot be dressed, to follow "The person in this photo"."""
        _, labels = self.overview
        head, torso = mask_of(labels.parse, HEAD), mask_of(labels.body, body_parts("torso"))
        rest = (labels.parse > 0) & ~head
        if rest.sum() > head.sum() > 0.03 * rest.sum():
            down, across = np.argwhere(rest).mean(0) - np.argwhere(head).mean(0)
            if down < 0.6 * abs(across):
                return ErrorCode.NOT_UPRIGHT, "is not upright"
        if torso.sum() <= 0.7 * (labels.parse == Parse.FACE).sum() or not rest.any():
            return ErrorCode.TORSO_HIDDEN, "shows too little of their torso"
        if (labels.body == _TORSO_BACK).sum() > 0.9 * torso.sum():  # a side view may be mostly back too
            return ErrorCode.BACK_VIEW, "is seen from behind"
        if _face_count(labels.parse * _select_head_rows(labels), _MIN_COMPANION_FACE) > 1:
            return ErrorCode.OVERLAPPING_PEOPLE, "overlaps another person: crop the photo to one of them"
        return None

    def is_side_view(self) -> bool:
        return self.measure_shoulder_span() < _MIN_SHOULDER_SPAN

    def measure_shoulder_span(self) -> float:
        """In torso lengths."""
        _, labels = self.overview
        left, right = labels.joints[joint_pair("shoulder"), :2]
        return float(np.linalg.norm(left - right) / Stature.of(labels).torso)

    def describe_other_people(self) -> str | None:
        """What to tell the user if the window shows other people too."""
        frame, largest = self.overview
        if _face_count(largest.parse) > 1:
            return "The photo shows people who touch or overlap, so the garments may spread over several: crop it."
        if _face_count(self.parse.labels(frame) * frame.inside(self.picture.shape)) > 1:
            return "The photo shows several people: the most prominent was dressed."
        return None

    def figure_box(self) -> np.ndarray:
        frame, labels = self.overview
        return frame.box_in_photo(box_of(labels.parse > 0))

    def padded_figure_box(self) -> np.ndarray:
        return grown_box(self.figure_box(), 0.06)

    def upper_body_box(self) -> np.ndarray:
        """It reaches down to the hem of a long top or coat, all of which is to be replaced."""
        frame, labels = self.overview
        box, top = upper_body_box(labels.body, labels.joints), mask_of(labels.parse, (Parse.TOP, Parse.COAT))
        if top.any():
            around_top = box_of(grown(top, 0.03 * (box[3] - box[1])))
            box = np.concatenate([np.minimum(box, around_top)[:2], np.maximum(box, around_top)[2:]])
        return frame.box_in_photo(box)


def has_whole_coat(person: LabelledPerson) -> bool:
    """False for patches of a shirt, or its sleeves alone, that the parser labels as a coat."""
    regions = (person.parse[mask_of(person.body, body_parts(name))] for name in ("torso", "upper_arm"))
    on_torso, on_arms = ((labels == Parse.COAT).sum() / max(labels.size, 1) for labels in regions)
    return bool(on_torso > _MIN_LAYER_FRACTION and max(on_torso, on_arms) > _MIN_COAT_FRACTION)


def _largest_figure(mask: Mask) -> Mask:
    """A belt or a bag's strap may cut a figure in two, so near parts count as one."""
    count, parts, statistics, _ = cv2.connectedComponentsWithStats(grown(mask, 0.02 * max(mask.shape)).view(np.uint8))
    return parts == 1 + np.argmax(statistics[1:, cv2.CC_STAT_AREA]) if count > 1 else mask


def _select_head_rows(labels: LabelledPerson) -> Mask:
    """The rows above the shoulders, which leave out a face that is printed on a top."""
    return np.arange(len(labels.parse))[:, None] < Stature.of(labels).shoulders[1]


def _face_count(parse: LabelMap, min_fraction: float = _LEAST_OTHER_FACE) -> int:
    """Hair or a hand may cut a face in two, so near parts count as one."""
    faces = mask_of(parse, FACE)
    if not faces.any():
        return 0
    _, parts = cv2.connectedComponents(grown(faces, 0.25 * np.sqrt(faces.sum())).view(np.uint8))
    areas = np.bincount(parts[faces])
    return int(np.sum(areas > min_fraction * areas.max()))


def _search_boxes(photo_size: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Overlapping upright windows, the central ones first: the largest that fit, then those half as high."""
    extent = np.array(photo_size[1::-1], float)
    largest = np.array([0.75, 1]) * min(extent / [0.75, 1])
    for window in (largest, largest / 2):
        counts = np.ceil((extent - window) / (0.7 * window) - 0.01).astype(int) + 1
        if window[1] >= _LEAST_WINDOW and 1 < counts.prod() <= _MOST_WINDOWS:
            corners = product(*map(np.linspace, (0, 0), extent - window, counts))
            for corner in sorted(map(np.array, corners), key=lambda at: np.abs(2 * at + window - extent).sum()):
                yield np.concatenate([corner, corner + window])


class PersonReader:
    def __init__(self, weights: str) -> None:
        self._parser, self._body = Network(weights, "parser", Parser), Network(weights, "body", BodyNetwork)

    def read(self, picture: Picture, box: np.ndarray | None = None, margin: float = 0.0) -> Reading:
        """Looks at `box`, or at the whole photo."""
        window = Window(picture, np.array([0, 0, *picture.shape[1::-1]], float) if box is None else box, margin)
        parse, body, body_frame = window.run(self._parser), window.run(self._body), window.frame(self._body)
        joints = np.column_stack([move_points(body["joints"], body_frame.inverse), expit(body["joint_confidence"])])
        part = body["logits"].argmax(-1)[..., None, None]
        return Reading(
            picture,
            _ClassMap.of(parse["logits"], window.frame(self._parser)),
            _ClassMap.of(body["logits"], body_frame),
            joints,
            np.take_along_axis(body["uv"], part, 2)[:, :, 0] if "uv" in body else None,
        )

    def compute_features(self, image: Picture) -> np.ndarray | None:
        features = self._parser.compute_features(image)
        return None if features is None else np.asarray(features)

    def search(self, first: Reading) -> Reading | None:
        """A reading that shows a person. One who is small in the photo is looked for in ever smaller windows."""
        if first.shows_a_person():
            return first
        for box in _search_boxes(first.picture.shape):
            reading = self.read(first.picture, box)
            if reading.shows_a_person():  # perhaps only a part of them, so look again around that part
                centred = self.read(first.picture, reading.figure_box(), margin=0.8)
                if centred.shows_a_person():
                    return centred
        return None

    def closer(self, first: Reading, box: np.ndarray) -> Reading:
        """A second look at `box`, if that would show much more than the first did."""
        cells = first.parse.frame
        if Frame.around(box, cells.size).scale < _WORTH_A_CLOSER_LOOK * cells.scale:
            return first
        return self.read(first.picture, box)
