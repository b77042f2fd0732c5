"""Derives the training directories that use VITON-HD's own labels: build_gpu_data.py DATA OUTPUT_DIRECTORY.

studio_paired/   studio/ with DensePose as its part maps and bare midriffs labelled, less the plainly wrong parse maps
studio_bare/     those of them whose tops leave much of the torso bare, which are rare
studio_arms/     those of them with bare upper arms
products/        those people's product images, labelled from their masks
street_parts/    street/, whose part maps are drawn around joints, with the upper body's outlines left unlabelled
"""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ovton_jax.data.sources import HELD_OUT_EVERY
from ovton_jax.labels import (
    LOWER_CLOTHES,
    SKIN,
    UNLABELLED,
    UPPER_CLOTHES,
    LabelMap,
    Parse,
    Picture,
    body_parts,
    mask_of,
)


def has_merged_bottoms(parse: LabelMap, part_map: LabelMap) -> bool:
    """Everyone here wears a top, so a dress, a coat or a top over the thighs is a parsing error."""
    upper, thighs = mask_of(parse, UPPER_CLOTHES), mask_of(part_map, body_parts("thigh"))
    covered_fraction = (upper & thighs).sum() / (thighs.sum() + 200)
    lacks_bottoms = mask_of(parse, LOWER_CLOTHES).mean() < 0.005 and covered_fraction > 0.3
    return bool((parse == Parse.TOP).sum() < 0.85 * upper.sum() or covered_fraction > 0.7 or lacks_bottoms)


def unlabel_outlines(part_map: LabelMap, parse: LabelMap) -> LabelMap:
    """Those outlines follow the clothes, whereas DensePose's follow the body."""
    upper_body = mask_of(part_map, body_parts("torso", "arm", "hand")).view(np.uint8)
    boundaries = cv2.morphologyEx(part_map, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8)) > 0
    uncertain = boundaries & (cv2.dilate(upper_body, np.ones((7, 7), np.uint8)) > 0) & (parse > 0)
    return np.where(uncertain, np.uint8(UNLABELLED), part_map)


def has_bare_torso(parse: LabelMap, part_map: LabelMap) -> bool:
    """Crop tops, and strapless, off-shoulder and deep cuts. A top that is labelled as skin is sheer."""
    torso = parse[mask_of(part_map, body_parts("torso"))]
    bare_count, top_count = (np.count_nonzero(torso == label) for label in (Parse.NECK, Parse.TOP))
    return bool(0.3 * top_count < bare_count < 2 * top_count)


def has_bare_arms(parse: LabelMap, part_map: LabelMap) -> bool:
    upper_arms = parse[mask_of(part_map, body_parts("upper_arm"))]
    return bool(np.isin(upper_arms, SKIN).sum() > 0.7 * upper_arms.size)


def label_midriff(parse: LabelMap, part_map: LabelMap, image: Picture) -> LabelMap:
    """The parse maps have no class for a bare midriff, and call it background. It takes the neck's label."""
    skin, unlabelled = mask_of(parse, SKIN), parse == Parse.BACKGROUND
    candidates = unlabelled & mask_of(part_map, body_parts("torso"))
    if not (skin.any() and candidates.any()):
        return parse
    to_skin, to_background = (
        np.linalg.norm(image[candidates] - np.median(image[mask][::20], 0), axis=1) for mask in (skin, unlabelled)
    )
    candidates[candidates] = to_skin < np.minimum(to_background, 90)
    midriff = cv2.morphologyEx(candidates.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    return np.where((cv2.dilate(midriff, np.ones((5, 5), np.uint8)) > 0) & unlabelled, np.uint8(Parse.NECK), parse)


def link_file(source: Path, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    if not (directory / source.name).exists():
        (directory / source.name).symlink_to(source.resolve())


def write_labels(labels: LabelMap, directory: Path, name: str) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).unlink(missing_ok=True)  # writing through a link would change the source data
    Image.fromarray(labels).save(directory / name, compress_level=1)


def main(data: Path, output: Path) -> None:
    def add_studio_person(image_path: Path) -> None:
        studio, name = data / "studio", f"{image_path.stem}.png"
        parse, part_map = (np.asarray(Image.open(studio / kind / name)) for kind in ("parse", "densepose"))
        if has_merged_bottoms(parse, part_map):
            return
        product_path, mask_path = studio / "cloth" / image_path.name, studio / "cloth-mask" / name
        for path in (image_path, product_path, mask_path):
            link_file(path, output / "studio_paired" / path.parent.name)
        parse = label_midriff(parse, part_map, np.asarray(Image.open(image_path)))
        write_labels(parse, output / "studio_paired" / "parse", name)
        link_file(studio / "densepose" / name, output / "studio_paired" / "body")
        mask = np.asarray(Image.open(mask_path).convert("L")) > 127
        link_file(product_path, output / "products" / "image")
        write_labels(mask * np.uint8(Parse.TOP), output / "products" / "parse", name)
        write_labels(np.zeros(mask.shape, np.uint8), output / "products" / "body", name)

    def add_street_person(image_path: Path) -> None:
        name = f"{image_path.stem}.png"
        part_map, parse = (np.asarray(Image.open(data / "street" / kind / name)) for kind in ("body", "parse"))
        link_file(image_path, output / "street_parts" / "image")
        link_file(data / "street" / "parse" / name, output / "street_parts" / "parse")
        write_labels(unlabel_outlines(part_map, parse), output / "street_parts" / "body", name)

    with ThreadPoolExecutor() as pool:
        list(pool.map(add_studio_person, (data / "studio" / "image").glob("*.jpg")))
        list(pool.map(add_street_person, (data / "street" / "image").glob("*.jpg")))
    paired, subsets = output / "studio_paired", {"studio_bare": has_bare_torso, "studio_arms": has_bare_arms}
    for index, image_path in enumerate(sorted((paired / "image").iterdir())):
        label_paths = [paired / kind / f"{image_path.stem}.png" for kind in ("parse", "body", "cloth-mask")]
        # The people who are held out of studio_paired/ stay unseen.
        label_maps = [np.asarray(Image.open(path)) for path in label_paths[:2]]
        for name, is_member in subsets.items():
            if index % HELD_OUT_EVERY and is_member(*label_maps):
                for path in (image_path, paired / "cloth" / image_path.name, *label_paths):
                    link_file(path, output / name / path.parent.name)
    for derived in ("studio_paired", *subsets, "street_parts"):
        source = derived.partition("_")[0]
        shutil.copyfile(data / source / "joints.json", output / derived / "joints.json")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
