"""Orders a batch's rows so that a person's or a garment's analysis is still cached when it is next needed."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain, zip_longest
from pathlib import Path

from ovton_jax.data.manifest import Job

_MAX_GROUP_SIZE = 16  # garment images that are in use at a time


def order_rows(jobs: Mapping[int, Job], thread_count: int) -> list[int]:
    """The keys of `jobs`, by garment group, and within a group by person.

    The rows of `thread_count` people are interleaved, each starting at another garment, so that no thread waits for
    another's analysis. Rows that share nothing keep their order.
    """
    groups = _assign_garment_groups(jobs)
    by_group: dict[int, dict[Path | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, job in jobs.items():
        by_group[groups[_get_garments(job)]][job.photos.get("person")].append(index)
    runs = [indices for by_person in by_group.values() for indices in by_person.values()]
    order: list[int] = []
    for first in range(0, len(runs), thread_count):
        # The direction alternates: if the group does not fit into the cache, the garments used last are still there.
        queues = [indices[:: -1 if first // thread_count % 2 else 1] for indices in runs[first : first + thread_count]]
        offsets = [thread * len(queue) // thread_count for thread, queue in enumerate(queues)]
        rotated = (queue[offset:] + queue[:offset] for queue, offset in zip(queues, offsets, strict=True))
        order += [index for index in chain(*zip_longest(*rotated)) if index is not None]
    return order


def _get_garments(job: Job) -> tuple[Path, ...]:
    return tuple(path for column, path in job.photos.items() if column != "person")


def _assign_garment_groups(jobs: Mapping[int, Job]) -> dict[tuple[Path, ...], int]:
    """Each outfit's group index."""
    groups, group_index, garments = {}, 0, set[Path]()
    for outfit in dict.fromkeys(map(_get_garments, jobs.values())):
        garments.update(outfit)
        if len(garments) > _MAX_GROUP_SIZE:
            group_index, garments = group_index + 1, set(outfit)
        groups[outfit] = group_index
    return groups
