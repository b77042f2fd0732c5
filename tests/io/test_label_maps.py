import numpy as np
import pytest
from PIL import Image

from ovton_jax.data import layout
from ovton_jax.data.drawn.scenes import draw_person
from ovton_jax.errors import InputError
from ovton_jax.geometry.frames import Frame
from ovton_jax.io.label_maps import read_densepose, read_parse
from ovton_jax.labels import BODY_GROUPS, CATEGORIES, JOINTS, UNLABELLED, Parse
from tests.data.set_files import LIP_COLOURS, PART_COLOURS, PASCAL_COLOURS, coloured, iuv, save

SIZE = (256, 192)
PERSON = draw_person(5, SIZE, full_length=True)


def stripes(ids):
    return np.kron(np.array([ids], np.uint8), np.ones((8, 8), np.uint8))


@pytest.mark.parametrize(
    "write",
    [
        lambda path, ids: save(path, ids),
        lambda path, ids: save(path, ids.astype(np.uint16)),
        lambda path, ids: save(path, np.dstack([ids] * 3)),
        lambda path, ids: save(path, ids, LIP_COLOURS),
        lambda path, ids: save(path, ids, np.zeros((20, 3))),
        lambda path, ids: save(path, ids, np.arange(20).repeat(3)),
        lambda path, ids: save(path, ids, 12 * np.arange(20).repeat(3)),
        lambda path, ids: Image.fromarray(np.dstack([ids] * 3)).quantize(method=Image.Quantize.MEDIANCUT).save(path),
        lambda path, ids: save(path, ids, PASCAL_COLOURS),
        lambda path, ids: save(path, ids, np.random.default_rng(0).integers(256, size=(20, 3))),
        lambda path, ids: save(path, coloured(ids, np.maximum(LIP_COLOURS, 1) - 1)),  # VITON-HD's are off by one
        lambda path, ids: save(path, np.dstack([coloured(ids, LIP_COLOURS), np.full_like(ids, 255)])),
        lambda path, ids: (
            Image.fromarray(coloured(ids, LIP_COLOURS)).quantize(method=Image.Quantize.MEDIANCUT).save(path)
        ),  # renumbers the palette
    ],
)
def test_every_form_of_a_parse_gives_the_same_labels(tmp_path, write):
    for ids in (PERSON.parse, stripes(range(20)), stripes(range(4))):
        write(tmp_path / "parse.png", ids)
        np.testing.assert_array_equal(read_parse(tmp_path / "parse.png", ids.shape), ids)


@pytest.mark.parametrize(
    ("scheme", "meanings"),
    [
        ("cihp", {5: Parse.TOP, 10: Parse.NECK, 255: UNLABELLED}),
        ("lip", {5: Parse.TOP, 10: Parse.DRESS, 14: Parse.LEFT_ARM}),
        ("cp-vton-plus", {10: Parse.DRESS, 20: Parse.NECK}),
        ("atr", {4: Parse.TOP, 5: Parse.SKIRT, 7: Parse.DRESS, 8: UNLABELLED, 10: Parse.RIGHT_SHOE, 16: 0}),
    ],
)
def test_a_scheme_says_what_ids_mean(tmp_path, scheme, meanings):
    ids, expected = stripes(list(meanings)), stripes(list(meanings.values()))
    np.testing.assert_array_equal(read_parse(save(tmp_path / "a.png", ids), ids.shape, scheme), expected)
    if 255 not in meanings:
        path = save(tmp_path / "b.png", coloured(ids, PASCAL_COLOURS if scheme == "atr" else LIP_COLOURS))
        np.testing.assert_array_equal(read_parse(path, ids.shape, scheme), expected)


@pytest.mark.parametrize(
    ("name", "content", "scheme", "cause"),
    [
        ("a.png", stripes([0, 18]), "atr", "outside 0 to 17"),
        ("a.png", stripes([0, 20]), "lip", "outside 0 to 19"),
        ("a.png", coloured(stripes([0, 2, 5, 20]), LIP_COLOURS), "cihp", "not those of ids"),
        ("a.png", coloured(stripes([0, 12]), LIP_COLOURS), "lip", "ambiguous"),  # hair in PASCAL's colours
        ("a.png", coloured(stripes([0, 2, 4]), PASCAL_COLOURS), None, "--parse-labels"),
        ("a.jpg", stripes([0, 5]), None, "grey JPEG"),
    ],
)
def test_a_parse_that_cannot_be_read_for_certain_is_named(tmp_path, name, content, scheme, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_parse(save(tmp_path / name, content), content.shape[:2], scheme)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.png", iuv(PERSON)),
        ("a.png", iuv(PERSON)[..., ::-1]),
        ("a.npy", iuv(PERSON)),
        ("a.npy", iuv(PERSON).astype(float)),
        ("a.npy", np.dstack([PERSON.body, PERSON.uv]).transpose(2, 0, 1)),
    ],
)
def test_iuv_in_the_plain_layout_gives_parts_and_uv(tmp_path, name, content):
    for stem in "abc":
        save(tmp_path / "image" / f"{stem}.png", PERSON.image)
    save(tmp_path / "body" / "b.png", PERSON.body)
    save(tmp_path / "body" / "c.png", coloured(PERSON.body, PART_COLOURS))
    (np.save if name.endswith("npy") else save)(tmp_path / "body" / name, content)
    [photo] = layout.PhotoFolder(tmp_path, ["uv"])
    np.testing.assert_allclose(photo.uv, PERSON.uv, atol=0.51 / 255)
    assert [np.array_equal(photo.body, PERSON.body) for photo in layout.PhotoFolder(tmp_path, ["body"])] == [True] * 3


@pytest.mark.parametrize("seed", range(3))
def test_a_colour_jpeg_gives_its_parts_and_invents_hardly_any(tmp_path, seed):
    truth = draw_person(seed, SIZE).body.repeat(4, 0).repeat(4, 1)
    parts, uv = read_densepose(save(tmp_path / "a.jpg", coloured(truth, PART_COLOURS)), truth.shape)
    assert uv is None
    assert np.mean(parts[truth > 0] == truth[truth > 0]) > 0.97
    assert np.mean(~np.isin(parts[truth > 0], truth)) < 0.003


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.png", PERSON.body + 5),
        ("a.jpg", iuv(PERSON)),
        ("a.png", (0.7 * coloured(PERSON.body, PART_COLOURS)).astype(np.uint8)),
        ("a.jpg", (0.7 * coloured(PERSON.body, PART_COLOURS) + 0.3 * PERSON.image).astype(np.uint8)),
        ("a.png", np.dstack([PERSON.body, PERSON.body * 5, PERSON.body // 2 + (PERSON.body > 0)])),  # either order
        ("a.npy", PERSON.body / 24),
        ("a.npy", PERSON.uv),
        ("a.npy", np.array([{}])),
    ],
)
def test_other_densepose_files_are_named(tmp_path, name, content):
    (np.save if name.endswith("npy") else save)(tmp_path / name, content)
    with pytest.raises(InputError, match=name):
        read_densepose(tmp_path / name, SIZE)


@pytest.mark.parametrize("category", CATEGORIES, ids=lambda category: category.name)
def test_mirroring_swaps_the_sides_of_every_label_and_drops_uv(category):
    photo = draw_person(category.id, (128, 96), category=category, full_length=True)
    mirrored = Frame.around(np.array([0, 0, 96, 128.0]), (128, 96), mirror=True).photo(photo)
    assert mirrored.uv is None
    for one, other in (("left", "right"), ("right", "left")):
        for part in ("ARM", "LEG", "SHOE"):
            ours, theirs = (Parse[f"{side.upper()}_{part}"] for side in (one, other))
            np.testing.assert_array_equal(mirrored.parse == ours, photo.parse[:, ::-1] == theirs)
        for name in (name for name in BODY_GROUPS if name.startswith(one)):
            theirs = BODY_GROUPS[name.replace(one, other)]
            np.testing.assert_array_equal(
                np.isin(mirrored.body, BODY_GROUPS[name]), np.isin(photo.body, theirs)[:, ::-1]
            )
        for name in (name for name in JOINTS if name.startswith(one)):
            x, *rest = photo.joints[JOINTS.index(name.replace(one, other))]
            np.testing.assert_allclose(mirrored.joints[JOINTS.index(name)], [96 - x, *rest], atol=1e-3)
    for name in (name for name in category.landmarks if name.endswith("_l")):
        x, y = photo.garments[0][name[:-1] + "r"]
        np.testing.assert_allclose(mirrored.garments[0][name], [96 - x, y], atol=1e-3)
