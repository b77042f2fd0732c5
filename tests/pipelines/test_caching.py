"""Each person and garment is analysed once. These tests count analyses, and time nothing."""

import os
import threading
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
from PIL import Image

import ovton_jax
from ovton_jax import TryOn, TryOnError
from ovton_jax.batch.hosts import Hosts
from ovton_jax.batch.runner import run_batch
from ovton_jax.batch.schedule import order_rows
from ovton_jax.data.drawn.scenes import draw_flat, draw_person
from ovton_jax.data.manifest import Job
from ovton_jax.inference.cache import LruCache
from ovton_jax.inference.networks import Network
from ovton_jax.inference.programs import traced_once
from ovton_jax.io import photos
from ovton_jax.io.images import read_image
from ovton_jax.io.photos import Photo
from ovton_jax.labels import TROUSERS, VEST, LabelledPhoto

EXAMPLE = Path(ovton_jax.__file__).parent / "example"
MB = 2**20


@dataclass(frozen=True, eq=False)
class Analysis:
    photo: np.ndarray
    field: np.ndarray


def megabyte():
    return np.zeros(MB, np.uint8)


def test_no_more_than_the_budget_stays_alive_and_shared_arrays_count_once():
    memory, photo, alive = LruCache(round(4.5 * MB)), megabyte(), []
    for key in range(50):
        memory.get("wanted again and again", lambda key=key: Analysis(photo, np.array(key)))
        alive.append(weakref.ref(memory.get(key, lambda: Analysis(photo, megabyte()[:1])).field.base))
    assert [key for key, array in enumerate(alive) if array() is not None] == [47, 48, 49]
    assert memory.get("wanted again and again", pytest.fail).field == 0
    assert not photo.flags.writeable


def test_threads_that_want_one_value_make_it_once_and_a_failure_is_tried_again():
    memory, together, attempts = LruCache(MB), threading.Barrier(8), []

    def make():
        attempts.append(None)
        threading.Event().wait(0.05)
        return 1 / (len(attempts) - 1)

    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(lambda: (together.wait(), memory.get("key", make))[1]) for _ in range(8)]
    assert len(attempts) == 2
    assert [call.result() for call in calls if not call.exception()] == [1] * 7


def test_a_function_s_result_is_cached_for_the_same_analysis_and_arguments():
    cache, runs = LruCache(3 * MB), []
    first, second = (Analysis(np.ones(3), np.array(0)) for _ in range(2))

    def compute_total(analysis, factor):
        runs.append(factor)
        return analysis.photo.sum() * factor

    calls = [(first, 2), (first, 3), (first, 2), (second, 2)]
    assert [cache.compute(compute_total, *arguments) for arguments in calls] == [6, 9, 6, 6]
    assert runs == [2, 3, 2]
    cache.compute(compute_total, Analysis(megabyte(), np.array(0)), 1)
    assert cache.size > MB  # the key keeps its analysis alive


def test_a_photo_is_known_by_its_content(tmp_path):
    def key(source):
        return Photo(source, "it").key

    array, path = np.zeros((4, 6, 3), np.uint8), tmp_path / "photo.bmp"
    image, labelled = Image.fromarray(array), LabelledPhoto(image=array.copy(), parse=np.zeros((4, 6), np.uint8))
    image.save(path)
    sources, status = (array, image, path, labelled), path.stat()
    before = list(map(key, sources))
    assert key(array.copy()) == before[0] != key(array.reshape(6, 4, 3))
    for source in (array, labelled):
        Photo(source, "it").read()[0].image[:] = 9
    assert list(map(key, sources)) == before

    opened = Photo(path, "it")
    array[0, 0, 0] = labelled.parse[0, 0] = 1
    image.putpixel((0, 0), (1, 0, 0))
    image.save(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # the same size and date
    assert not set(map(key, sources)) & set(before)
    with pytest.raises(TryOnError, match="changed while"):
        opened.read()


@pytest.mark.parametrize(("side", "most"), [(10, 20), (50, 50 + 4 * 50)])
@pytest.mark.parametrize("listing", ["by person", "by garment", "shuffled"])
def test_a_grid_in_any_order_needs_few_analyses(side, most, listing):
    """With room for 20 photos, each garment is analysed once, and each person once for every 16 garments."""
    pairs = [pair[:: -1 if listing == "by garment" else 1] for pair in product(range(side), repeat=2)]
    pairs = np.random.default_rng(0).permutation(pairs) if listing == "shuffled" else pairs
    jobs = [Job(id="", photos={"person": Path(f"p{person}"), "top": Path(f"t{top}")}) for person, top in pairs]
    order, memory, analysed = order_rows(dict(enumerate(jobs)), 2), LruCache(round(20.5 * MB)), []
    assert sorted(order) == list(range(side**2))
    for photo in (photo for number in order for photo in jobs[number].photos.values()):
        memory.get(photo, lambda photo=photo: analysed.append(photo) or megabyte())
    assert len(analysed) <= most


def test_a_program_is_traced_once_for_each_shape_and_again_if_its_file_is_damaged(tmp_path):
    traces, earlier = [], jax.config.values["jax_compilation_cache_dir"]

    def double(arrays):
        traces.append(arrays["x"].shape)
        return {"y": 2 * arrays["x"]}

    def as_a_new_process(count):
        return jax.jit(traced_once(double, "double"))({"x": np.arange(count)})["y"].tolist()

    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        assert [as_a_new_process(count) for count in (2, 2, 3)] == [[0, 2], [0, 2], [0, 2, 4]]
        for path in (tmp_path / "traced").iterdir():
            path.write_bytes(path.read_bytes()[:-9])
        assert as_a_new_process(2) == [0, 2]
    finally:
        jax.config.update("jax_compilation_cache_dir", earlier)
    assert traces == [(2,), (3,), (2,)]


@pytest.fixture
def counts(monkeypatch):
    """How often each network has run, and a photo has been decoded."""
    events, run = [], Network.run
    monkeypatch.setattr(
        Network, "run", lambda self, *inputs: events.append(type(self.module).__name__) or run(self, *inputs)
    )
    monkeypatch.setattr(photos, "read_image", lambda source: events.append("decoded") or read_image(source))

    def since_last_asked():
        counted = Counter(events)
        events.clear()
        return counted

    return since_last_asked


def test_a_batch_analyses_each_photo_once_and_gives_the_pictures_of_single_calls(tmp_path, counts):
    people = [EXAMPLE / "person.jpg", tmp_path / "person.png"]
    tops = [EXAMPLE / "top.jpg", tmp_path / "top.png"]
    Image.fromarray(draw_person(100_001, full_length=False).image).save(people[1])
    Image.fromarray(draw_flat(100_001, category=VEST).image).save(tops[1])
    pairs = enumerate(product(tops, people))
    jobs = [Job(id=str(number), photos={"person": person, "top": top}) for number, (top, person) in pairs]
    assert run_batch(TryOn.load(), jobs, tmp_path / "out", Hosts(), sources=[tmp_path / "jobs.csv"]) == (0, 0)
    batch = counts()
    assert (batch["decoded"], batch["RetinaNet"], batch["CPN"], batch["Renderer"]) == (4, 2, 2, 4)

    forgetful = TryOn.load(memory_mb=0)
    for job in jobs[1:3]:  # every photo once
        single = forgetful(job.photos["person"], top=job.photos["top"]).picture
        np.testing.assert_array_equal(read_image(tmp_path / "out" / f"{job.id}.png")[0], single)
    assert counts()["Parser"] == batch["Parser"]


@pytest.mark.parametrize("slot", ["top", "bottom"])
def test_a_second_call_is_untouched_by_what_the_user_did_to_the_first(tryon, counts, slot):
    person = read_image(EXAMPLE / "person.jpg")[0]
    garment = draw_flat(100_002, category=VEST if slot == "top" else TROUSERS).image
    first = tryon(given := person.copy(), **{slot: garment})
    expected = first.picture.copy()
    for array in (given, first.picture, *first.stages.values()):
        array[:] = 0
    counts()
    second = tryon(person, **{slot: garment})
    np.testing.assert_array_equal(second.picture, expected)
    assert second.stages["person"].any() and second.seconds_saved > 0
    assert not counts().keys() & {"decoded", "Parser", "BodyNetwork", "RetinaNet", "CPN"}


def test_a_new_photo_size_compiles_nothing(tryon, caplog):
    person, top = (read_image(EXAMPLE / name)[0] for name in ("person.jpg", "top.jpg"))
    for method in ("auto", "oviton"):
        tryon(person, top=top, method=method)
    with jax.log_compiles():
        for method in ("auto", "oviton"):
            tryon(cv2.resize(person, (611, 797)), top=cv2.resize(top, (333, 401)), method=method)
        assert not caplog.text
        jax.jit(lambda: 0)()
    assert "Compiling" in caplog.text
