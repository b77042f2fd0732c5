import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from ovton_jax.errors import InputError
from ovton_jax.io.images import read_image

COLORS = np.array([[[200, 60, 70], [80, 180, 90], [70, 90, 220], [128, 128, 128]]], np.uint8)
LINEAR = ((COLORS / 255 + 0.055) / 1.055) ** 2.4
# Linear sRGB to linear Display P3 and BT.2020, by H.273 code.
GAMUT_MATRICES = {
    12: [[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]],
    9: [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]],
}


def build_image(values):
    return Image.fromarray(np.rint(255 * values).astype(np.uint8).repeat(32, 0).repeat(32, 1))


def build_png_info(name, content):
    info = PngImagePlugin.PngInfo()
    info.add(name, content)
    return info


def save_with_nclx(path, image, primaries, transfer):
    image.save(path, quality=100)
    content = path.read_bytes()
    offset = content.index(b"nclx") + 4
    path.write_bytes(content[:offset] + struct.pack(">HH", primaries, transfer) + content[offset + 4 :])
    return path


def assert_has_expected_colors(path, tolerance):
    np.testing.assert_allclose(read_image(path)[0][16::32, 16::32].astype(int), COLORS, atol=tolerance)


@pytest.mark.parametrize("name", ["image.heic", "image.avif"])
@pytest.mark.parametrize(("primaries", "transfer"), [(12, 13), (9, 13), (1, 8), (2, 2)])
def test_an_nclx_color_space_is_converted(tmp_path, name, primaries, transfer):
    linear = LINEAR @ np.transpose(GAMUT_MATRICES.get(primaries, np.eye(3)))
    encoded = linear if transfer == 8 else 1.055 * linear ** (1 / 2.4) - 0.055
    assert_has_expected_colors(save_with_nclx(tmp_path / name, build_image(encoded), primaries, transfer), 6)


@pytest.mark.parametrize("name", ["image.heic", "image.avif", "image.png"])
@pytest.mark.parametrize("transfer", [16, 18])
def test_hdr_is_rejected_by_name(tmp_path, name, transfer):
    if name.endswith(".png"):
        build_image(LINEAR).save(tmp_path / name, pnginfo=build_png_info(b"cICP", bytes([9, transfer, 0, 1])))
    else:
        save_with_nclx(tmp_path / name, build_image(LINEAR), 9, transfer)
    with pytest.raises(InputError, match=f"{name}: it is HDR"):
        read_image(tmp_path / name)


def test_a_linear_profile_named_srgb_is_applied(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    offset = profile.index(b"para") + 8
    linear_profile = profile[:offset] + struct.pack(">HHI", 0, 0, 1 << 16) + profile[offset + 8 :]  # gamma 1
    build_image(LINEAR).save(tmp_path / "image.png", icc_profile=linear_profile)
    assert_has_expected_colors(tmp_path / "image.png", 2)


@pytest.mark.parametrize(("values", "gamma", "tolerance"), [(LINEAR, 100_000, 2), (COLORS / 255, 45_455, 0)])
def test_png_gamma_is_applied_unless_it_means_srgb(tmp_path, values, gamma, tolerance):
    build_image(values).save(tmp_path / "image.png", pnginfo=build_png_info(b"gAMA", struct.pack(">I", gamma)))
    assert_has_expected_colors(tmp_path / "image.png", tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_an_unsupported_pixel_format_is_not_reported_as_damage(tmp_path, dtype):
    cv2.imwrite(str(tmp_path / "image.tif"), LINEAR.astype(dtype), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    with pytest.raises(InputError, match="TIFF pixel format is unsupported"):
        read_image(tmp_path / "image.tif")
