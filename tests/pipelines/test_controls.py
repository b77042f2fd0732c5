"""Each control's effect on the image, corrections, transparency, warnings and batched calls."""

import io

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from ovton_jax import EXAMPLE_PERSON, EXAMPLE_TOP, TryOn, TryOnError
from ovton_jax.image.fields import grown, signed_distance
from ovton_jax.labels import (
    LONG_SLEEVE_DRESS,
    LONG_SLEEVE_TOP,
    SHORT_SLEEVE_TOP,
    SKIRT,
    TROUSERS,
    VEST,
    Parse,
)
from tests.data.set_files import TO_ATR
from tests.manual.pages import BLOCKS
from tests.pipelines.drawings import BLUE, GREEN, RED, band, green, leads, part, person_in, shot


@pytest.fixture(scope="module")
def person():
    return person_in(SHORT_SLEEVE_TOP, TROUSERS)


@pytest.fixture(scope="module")
def result(tryon, person):
    return tryon(green(person, Parse.TOP), top=shot(SHORT_SLEEVE_TOP, RED))


@pytest.mark.parametrize("top_type", [None, "short_sleeve"])
def test_tuck_decides_whether_the_hips_are_covered(tryon, person, top_type):
    for tuck, expected in (("yes", 0), ("no", 1)):
        image = tryon(green(person, Parse.TOP), top=shot(SHORT_SLEEVE_TOP, RED), tuck=tuck, top_type=top_type).picture
        assert leads(image, RED)[band(person, 0.4, 0.6)].mean() > 0.95
        assert leads(image, RED)[band(person, 0.85, 0.92)].mean() == pytest.approx(expected, abs=0.05)
        assert leads(image, GREEN)[person.parse == Parse.TOP].mean() < 0.01


def test_tuck_applies_to_a_worn_top_and_to_the_persons_own(tryon, person):
    hips, own = band(person, 0.83, 0.88), green(person, Parse.TOP)
    assert leads(own, GREEN)[hips].mean() > 0.95
    for image, outfit in ((own, {}), (person.image, {"top": own})):
        loose, tucked = (tryon(image, bottom=shot(SKIRT, BLUE), tuck=tuck, **outfit).picture for tuck in ("no", "yes"))
        assert leads(loose, GREEN)[hips].mean() > 0.9 and leads(tucked, BLUE)[hips].mean() > 0.9
        assert leads(tucked, GREEN)[band(person, 0.4, 0.6)].mean() > 0.95


@pytest.mark.parametrize(
    ("slot", "category", "sleeved"), [("top", LONG_SLEEVE_TOP, None), ("dress", LONG_SLEEVE_DRESS, "long_sleeve")]
)
def test_sleeveless_type_takes_the_cloth_off_the_arms(tryon, person, slot, category, sleeved):
    arms = part(person, "upper_arm") & band(person, 0.1, 0.3, 1)
    detected, given = (
        tryon(person.image, **{slot: shot(category, RED), f"{slot}_type": name}).picture
        for name in (sleeved, "sleeveless")
    )
    assert leads(detected, RED)[arms].mean() > 0.7 > 0.4 > leads(given, RED)[arms].mean()
    assert leads(given, RED)[band(person, 0.4, 0.6)].mean() > 0.95


def test_bottom_type_sets_the_length(tryon, person):
    for bottom_type, expected in (("trousers", 1), ("shorts", 0)):
        image = tryon(person.image, bottom=shot(TROUSERS, RED), bottom_type=bottom_type).picture
        assert leads(image, RED)[part(person, "shin")].mean() == pytest.approx(expected, abs=0.25)


@pytest.mark.parametrize("method", ["auto", "kpvton", "oviton"])
def test_outside_a_mask_the_result_is_the_input(tryon, person, method):
    image, mask = green(person, Parse.TOP), ~band(person, 0.3, 0.5, 2)
    result = tryon(image, top=shot(SHORT_SLEEVE_TOP, RED), method=method, mask=mask)
    assert np.array_equal(result.picture[~mask], image[~mask]) and not np.asarray(result.mask)[~mask].any()
    assert leads(result.picture, RED)[band(person, 0.52, 0.6)].mean() > 0.9


def test_own_mask_and_parse_give_the_result_back(tryon, person, result):
    image, top, mask = green(person, Parse.TOP), shot(SHORT_SLEEVE_TOP, RED), np.asarray(result.mask) > 0
    assert np.array_equal(result.picture[~mask], image[~mask])
    assert mask[person.parse == Parse.TOP].mean() > 0.98 and not mask[~grown(person.parse > 0, 20)].any()
    assert np.array_equal(tryon(image, top=top, mask=result.mask).picture, result.picture)
    again, before = (leads(x.picture, RED) for x in (tryon(image, top=top, parse=result.parse), result))
    assert (again & before).sum() / (again | before).sum() > 0.95


def test_missed_sleeve_gets_a_warning_and_a_corrected_parse_removes_it(tryon, person):
    image, old_top = green(person, Parse.TOP), person.parse == Parse.TOP
    sleeves = old_top & grown(part(person, "arm"), 8) & ~part(person, "torso") & band(person, 0.1, 1, 1)
    wrong = np.where(sleeves, np.uint8(Parse.LEFT_ARM), person.parse)
    faulty, corrected = (tryon(image, top=shot(VEST, RED), parse=parse) for parse in (wrong, person.parse))
    assert leads(faulty.picture, GREEN)[sleeves].mean() > 0.2 and "old_garment_left" in faulty.warnings
    assert leads(corrected.picture, GREEN)[sleeves].mean() < 0.02 and "old_garment_left" not in corrected.warnings
    assert 0 <= faulty.quality < corrected.quality <= 1


def test_parse_of_another_scheme_or_photo_is_refused(tryon, person):
    for parse, message in ((TO_ATR[person.parse], "another scheme"), (np.roll(person.parse, 120, 1), "another image")):
        with pytest.raises(TryOnError, match=message) as error:
            tryon(green(person, Parse.TOP), top=EXAMPLE_TOP, parse=parse)
        assert (error.value.code, error.value.slot) == ("invalid_parse", "parse")


def test_transparency_follows_the_new_outline(tryon):
    person = person_in(LONG_SLEEVE_TOP, TROUSERS)
    source = np.dstack([green(person, Parse.TOP), (person.parse > 0) * np.uint8(255)])
    result = tryon(source, top=shot(VEST, RED))
    pixels, edited = np.asarray(Image.open(io.BytesIO(result.to_bytes()))), np.asarray(result.mask) > 0
    assert np.array_equal(pixels[~edited], source[~edited])
    assert pixels[signed_distance(leads(result.picture, RED)) > 2, 3].min() == 255
    uncovered = (person.parse == Parse.TOP) & (result.picture.min(-1) > 250)
    assert uncovered.sum() > 50 and np.median(pixels[uncovered, 3]) == 0
    assert np.asarray(Image.open(io.BytesIO(result.to_bytes("jpeg"))))[:8, :8].min() == 255


def test_batch_keeps_its_order_and_returns_each_refusal(tryon, person, result):
    good = {"person": green(person, Parse.TOP), "top": shot(SHORT_SLEEVE_TOP, RED)}
    first, *errors, last = tryon.run_batch(
        [good, good | {"tuck": "half"}, {"shirt": 1}, good | {"top": "gone.png"}, good]
    )
    assert [error.code for error in errors] == ["invalid_option", "invalid_option", "unreadable_image"]
    assert np.array_equal(first.picture, result.picture) and last.quality == result.quality


def test_documented_service_answers_with_an_image_or_a_code(tryon, monkeypatch):
    monkeypatch.setattr(TryOn, "load", lambda: tryon)
    (recipe,) = (block.text for block in BLOCKS if "FastAPI(" in block.text)
    exec(recipe, namespace := {})
    files, cached_bytes = {"person": EXAMPLE_PERSON.read_bytes(), "top": EXAMPLE_TOP.read_bytes()}, tryon._cache.size
    with TestClient(namespace["app"]) as client:
        assert tryon._cache.size == cached_bytes  # `warm_up` stores nothing
        reply, expected = client.post("/try-on", files=files), tryon(EXAMPLE_PERSON, top=EXAMPLE_TOP)
        assert reply.content == expected.to_bytes("webp") and float(reply.headers["X-Quality"]) == expected.quality
        refusal = client.post("/try-on", files=files | {"top": b"text"})
        assert refusal.status_code == 422 and refusal.json()["code"] == "unreadable_image"
