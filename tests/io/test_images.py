import io
import struct
import xml.etree.ElementTree as ET
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageCms

from ovton_jax.errors import InputError
from ovton_jax.io.image_writing import write_image
from ovton_jax.io.images import read_image

COLOURS = np.array([[[200, 30, 40], [20, 180, 60], [10, 40, 220]], [[0, 0, 0], [128, 128, 128], [250, 240, 9]]], "u1")
PICTURE = COLOURS.repeat(16, 0).repeat(16, 1)


def saved(path, image, **options):
    image.save(path, **options)
    return path


def swatches(picture):
    return picture[8::16, 8::16].astype(int)


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


@pytest.mark.parametrize(
    ("format", "mode", "tolerance"),
    [
        ("PNG", "RGB", 0),
        ("PNG", "RGBA", 0),
        ("PNG", "P", 0),
        ("GIF", "P", 0),
        ("BMP", "RGB", 0),
        ("TIFF", "CMYK", 0),
        ("JPEG", "RGB", 4),
        ("JPEG", "CMYK", 4),
        ("WEBP", "RGB", 6),
        ("AVIF", "RGB", 6),
        ("HEIF", "RGB", 6),
        ("HEIF", "RGBA", 6),
        ("MPO", "RGB", 4),
    ],
)
def test_formats_are_read_by_content_not_by_extension(tmp_path, format, mode, tolerance):
    image = Image.fromarray(PICTURE).convert(mode, palette=Image.Palette.ADAPTIVE)
    picture, alpha = read_image(saved(tmp_path / "photo.jpg", image, format=format, quality=95))
    assert picture.dtype == np.uint8 and picture.flags.writeable and alpha is None
    np.testing.assert_allclose(swatches(picture), COLOURS, atol=tolerance)


@pytest.mark.parametrize("name", ["deep.png", "deep.tif", "deep.pgm", "deep colour.png"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, name):
    expected = PICTURE if "colour" in name else PICTURE[..., :1]
    cv2.imwrite(str(tmp_path / name), expected[..., ::-1].astype(np.uint16) * 257)
    np.testing.assert_array_equal(read_image(tmp_path / name)[0], np.broadcast_to(expected, PICTURE.shape))


@pytest.mark.parametrize("name", ["turned.jpg", "turned.png", "turned.webp", "turned.tif", "turned.avif", "t.heic"])
@pytest.mark.parametrize(("orientation", "stored"), [(2, np.fliplr(PICTURE)), (6, np.rot90(PICTURE))])
def test_photos_come_out_upright(tmp_path, name, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = saved(tmp_path / name, Image.fromarray(stored), exif=exif.tobytes())
    with Image.open(path) as opened:
        for source in (path, opened):
            np.testing.assert_allclose(swatches(read_image(source)[0]), COLOURS, atol=10)


def test_an_embedded_profile_is_applied(tmp_path):
    # sRGB with its red and blue primaries exchanged, under another name.
    profile = srgb_profile().replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")
    profile = profile.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    for name, mode, tolerance in [("a.png", "RGB", 1), ("a.png", "RGBA", 1), ("a.jpg", "RGB", 4), ("a.heic", "RGB", 6)]:
        path = saved(tmp_path / name, Image.fromarray(PICTURE).convert(mode), icc_profile=profile, quality=95)
        np.testing.assert_allclose(swatches(read_image(path)[0]), COLOURS[..., ::-1], atol=tolerance)


@pytest.mark.parametrize("profile", [srgb_profile(), b"damaged"], ids=["sRGB", "damaged"])
def test_an_srgb_or_damaged_profile_changes_nothing(tmp_path, profile):
    path = saved(tmp_path / "photo.png", Image.fromarray(PICTURE), icc_profile=profile)
    np.testing.assert_array_equal(read_image(path)[0], PICTURE)


def test_transparent_pixels_turn_white(tmp_path):
    palette = Image.fromarray(np.array([[0, 1, 2]], np.uint8)).convert("P")
    palette.putpalette([0] * 9)
    rgba = np.array([[[0, 0, 0, 0], [0, 0, 0, 128], [0, 0, 0, 255]]], np.uint8)
    for source in (
        rgba,
        saved(tmp_path / "grey.png", Image.fromarray(rgba[..., 2:])),
        saved(tmp_path / "palette.png", palette, transparency=bytes([0, 128, 255])),
    ):
        picture, alpha = read_image(source)
        assert picture.tolist() == [[[255] * 3, [127] * 3, [0] * 3]]
        assert alpha.tolist() == [[0, 128, 255]]


def test_arrays():
    np.testing.assert_array_equal(read_image(PICTURE / 255)[0], PICTURE)
    np.testing.assert_array_equal(read_image(PICTURE[..., ::-1])[0], PICTURE[..., ::-1])
    for grey in (PICTURE[..., 0], PICTURE[..., :1]):
        np.testing.assert_array_equal(read_image(grey)[0], PICTURE[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (PICTURE.transpose(2, 0, 1), "shape"),
        (PICTURE[None], "shape"),
        (PICTURE[:0], "empty"),
        (PICTURE.astype(float), "between 0 and 1"),
        (PICTURE / 127.5 - 1, "between 0 and 1"),
        (PICTURE * np.nan, "between 0 and 1"),
        (PICTURE.astype(np.int64), "int64"),
        (None, "NoneType"),
    ],
)
def test_unusable_values_are_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        read_image(source)


def png_claiming(width, height):
    buffer = io.BytesIO()
    Image.new("L", (1, 1)).save(buffer, "PNG")
    data = buffer.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "not a picture"),
        (b"<html>Not found</html>", "not a picture"),
        (png_claiming(10_001, 10_000), "more than 100 megapixels"),
        (png_claiming(60_000, 60_000), "more than 100 megapixels"),
    ],
)
def test_unusable_files_are_named_with_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "me.jpg").write_bytes(content)
    with pytest.raises(InputError, match=rf"me\.jpg: .*{cause}"):
        read_image(tmp_path / "me.jpg")


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png", "cut.webp", "cut.avif", "cut.heic", "cut.tif", "cut.gif"])
def test_truncated_files_are_refused(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    path = saved(tmp_path / name, Image.fromarray(noise))
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=f"{name}: it is damaged or incomplete"):
        read_image(path)


@pytest.mark.parametrize(("name", "format"), [("a.png", "PNG"), ("a.JPG", "JPEG"), ("a.webp", "WEBP")])
def test_results_say_that_they_are_synthetic(tmp_path, name, format):
    path = tmp_path / "new" / "folder" / name
    write_image(path, PICTURE)
    assert list(path.parent.iterdir()) == [path]
    with Image.open(path) as image:
        assert image.format == format and not image.getexif()
        fields = ET.fromstring(image.info["xmp"])[0][0].attrib
        np.testing.assert_allclose(swatches(np.asarray(image)), COLOURS, atol=0 if format == "PNG" else 4)
    source_type = fields["{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}DigitalSourceType"]
    assert source_type.endswith("/compositeWithTrainedAlgorithmicMedia")


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    path = tmp_path / "a.webp"
    path.write_bytes(b"old")
    too_wide_for_webp = np.zeros((1, 20_000, 3), np.uint8)
    for target in (path, tmp_path / "a.txt", path / "under a file.png"):
        with pytest.raises(InputError, match="Cannot write"):
            write_image(target, too_wide_for_webp)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


# How a camera stores an upright picture, for each EXIF orientation.
STORED = {
    1: lambda picture: picture,
    2: np.fliplr,
    3: lambda picture: np.rot90(picture, 2),
    4: np.flipud,
    5: lambda picture: picture.swapaxes(0, 1),
    6: np.rot90,
    7: lambda picture: np.rot90(picture, 2).swapaxes(0, 1),
    8: lambda picture: np.rot90(picture, -1),
}
LOSSLESS = {
    "PNG": (["RGB", "RGBA", "L", "LA", "I;16"], {}),
    "TIFF": (["RGB", "RGBA", "L", "CMYK", "I;16"], {"compression": "tiff_lzw"}),
    "WEBP": (["RGB", "RGBA"], {"lossless": True}),
    "HEIF": (["RGB", "RGBA"], {"quality": -1, "chroma": 444, "matrix_coefficients": 0}),
}


def turned(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = orientation, "a camera"
    return exif.tobytes()


@pytest.mark.parametrize("format", LOSSLESS)
def test_any_lossless_file_under_any_name_gives_the_picture_bit_for_bit(tmp_path, format):
    rng, (modes, options) = np.random.default_rng(0), LOSSLESS[format]
    for orientation in [*STORED] * 3:
        mode, picture = rng.choice(modes), rng.integers(0, 256, (*rng.integers(1, 70, 2), 3), np.uint8)
        picture = picture[..., [0, 0, 0]] if mode[0] in "LI" else picture
        stored = STORED[orientation](picture)
        deep = Image.fromarray(stored[..., 0].astype(np.uint16) * 257)
        image = deep if mode == "I;16" else Image.fromarray(stored).convert(mode)
        name = "".join(rng.choice(list("aZ é#%'&写"), 6)) + rng.choice([".JPG", ".HEIC", ".png", ".txt", ""])
        ours, alpha = read_image(saved(tmp_path / name, image, format=format, exif=turned(orientation), **options))
        np.testing.assert_array_equal(ours, picture, f"{mode}, orientation {orientation}")
        assert alpha is None


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP"])
def test_any_damage_gives_a_picture_or_one_sentence(tmp_path, format):
    rng, path = np.random.default_rng(0), tmp_path / "me.jpg"
    whole = saved(path, Image.fromarray(PICTURE), format=format, exif=turned(6)).read_bytes()
    expected, refusals = read_image(path)[0], 0
    for trial in range(60):
        data = np.frombuffer(whole, np.uint8).copy()
        if cut := trial % 2:
            data = data[: rng.integers(len(data))]
        else:
            data[rng.integers(min(len(data), 400), size=3)] = rng.integers(256, size=3)
        path.write_bytes(data.tobytes())
        try:
            picture = read_image(path)[0]
        except InputError as error:
            refusals += 1
            assert str(error).startswith(f"Cannot read {path}: ") and "\n" not in str(error)
        else:
            assert picture.dtype == np.uint8 and picture.shape[2:] == (3,)
            assert not cut or np.array_equal(picture, expected)  # only a trailer may be missing
    assert refusals > 20


def test_a_ten_bit_heic_is_scaled(tmp_path):
    deep = pillow_heif.from_bytes("RGB;16", PICTURE.shape[1::-1], (PICTURE.astype(np.uint16) * 257).tobytes())
    deep.save(tmp_path / "IMG_0001.HEIC", quality=95)
    np.testing.assert_allclose(swatches(read_image(tmp_path / "IMG_0001.HEIC")[0]), COLOURS, atol=6)


def test_a_tiled_heic_is_read_whole_or_refused(tmp_path):
    picture = PICTURE.repeat(4, 0).repeat(4, 1)
    path = saved(tmp_path / "IMG_0001.HEIC", Image.fromarray(picture), tile_size=64, quality=95)
    whole = path.read_bytes()
    assert b"grid" in whole
    np.testing.assert_allclose(read_image(path)[0][32::64, 32::64], COLOURS, atol=6)
    for length in range(20, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="damaged or incomplete"):
            read_image(path)


def test_an_odd_exif_tag_does_not_cost_the_photo(tmp_path):
    text_as_resolution = turned(6).replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    assert text_as_resolution != turned(6)
    path = saved(tmp_path / "me.png", Image.fromarray(np.rot90(PICTURE)), exif=text_as_resolution)
    np.testing.assert_array_equal(read_image(path)[0], PICTURE)


def test_too_many_pixels_are_refused_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr("ovton_jax.io.images.MAX_PIXELS", PICTURE[..., 0].size - 1)
    for name in ("a.jpg", "a.webp", "a.avif", "a.heic", "a.tif"):
        with Image.open(saved(tmp_path / name, Image.fromarray(PICTURE))) as image:
            monkeypatch.setattr(type(image), "load", lambda _: pytest.fail("decoded"))
        with pytest.raises(InputError, match="megapixels"):
            read_image(tmp_path / name)
