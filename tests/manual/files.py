"""What the manual's reader is taken to have, under the names that it uses: the bundled example, and drawings."""

import json
import shutil
from pathlib import Path

from ovton_jax import EXAMPLE_PERSON, EXAMPLE_TOP
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.data.layout import add_labels, write_garments
from ovton_jax.data.sets.builder import write_records
from ovton_jax.labels import CATEGORIES, LONG_SLEEVE_TOP, SHORT_SLEEVE_TOP, SKIRT
from tests.data.set_files import LIP_COLOURS, save
from tests.manual.pages import BLOCKS

_COPIES = {
    EXAMPLE_PERSON: "me.jpg friend.jpg people/ana.jpg people/bo.jpg",
    EXAMPLE_TOP: "shirt.jpg tops/stripes.png tops/linen.jpg",
}


def write_files(root):
    for example, names in _COPIES.items():
        for name in names.split():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(example, root / name)
    (manifest,) = (block.text for block in BLOCKS if block.language == "csv")
    (root / "mnt/shared").mkdir(parents=True)
    for folder in ("", "mnt/shared"):
        (root / folder / "jobs.csv").write_text(manifest)
    save(root / "skirt.jpg", draw_flat(0, category=SKIRT).image)

    for seed in range(3):
        person = draw_person(seed, category=LONG_SLEEVE_TOP, full_length=True)
        for folder in ("my_photos", "photos", "results", "plain", "refined", "deepfashion2/validation/image"):
            save(root / folder / f"{seed}.png", person.image)
        write_garments(root / f"deepfashion2/validation/annos/{seed}.json", person.garments)
        for folder in ("my_people", "DIR/street"):
            save(root / folder / f"image/{seed}.png", person.image)
            add_labels(root / folder, str(seed), person)

    for folder in ("CIHP", "catalogue_people", "sets/deepfashion2"):  # the recipes' arguments are only parsed here
        (root / folder).mkdir(parents=True)

    shot = draw_flat(0, category=SHORT_SLEEVE_TOP)
    for folder in ("zalando-hd-resized", "viton-hd", "DIR/viton-hd", "shop"):
        save(root / folder / "test/image/1_00.jpg", person.image)
        save(root / folder / "test/image-parse-v3/1_00.png", person.parse, LIP_COLOURS)
        save(root / folder / "test/cloth/1_00.jpg", shot.image)
        (root / folder / "test_pairs.txt").write_text("1_00.jpg 1_00.jpg\n")
    dress = next(category for category in CATEGORIES if category.name == "short sleeve dress")
    save(root / "DressCode/dresses/images/1_0.jpg", person.image)
    save(root / "DressCode/dresses/images/1_1.jpg", draw_flat(0, category=dress).image)
    (root / "DressCode/dresses/test_pairs_unpaired.txt").write_text("1_0.jpg 1_1.jpg\n")


def write_record_set():
    """Not among the files above, since a documented command writes this folder."""
    write_records("sets/viton-hd", {"train": [("person", draw_person(0))]})


def write_answers(key):
    """What a rater sends back from the study that `key` belongs to."""
    study = json.loads(Path(key).read_text())
    answers = {"study": study["study"], "rater": "test", "answers": dict.fromkeys(study["pairs"], "left")}
    Path("answers-test.json").write_text(json.dumps(answers))
