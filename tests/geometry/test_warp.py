import jax
import numpy as np
import pytest

from ovton_jax.data.drawn.scenes import draw_pair
from ovton_jax.geometry.sampling import pixel_centres, sample
from ovton_jax.geometry.warp import SLEEVE_POINTS, TORSO_POINTS, pad_points, piece_flows
from ovton_jax.labels import KPVTON_CATEGORIES, LONG_SLEEVE_TOP, move_points
from ovton_jax.landmarks.drape import drape, lay_flat
from ovton_jax.landmarks.fit_figure import Figure
from ovton_jax.landmarks.pieces import cut_pieces

SIZE = (256, 192)


def pair(kind, seed=0):
    person, shot = draw_pair(
        seed,
        SIZE,
        category=KPVTON_CATEGORIES[kind],
    )
    return person, shot, person.garments[0], shot.garments[0]


def flows(flat, worn, kind):
    return piece_flows(pad_points(flat), pad_points(worn), kind, SIZE)


@pytest.mark.parametrize("kind", range(3))
def test_the_paper_s_control_points_use_every_landmark_but_the_first(kind):
    numbers = [*TORSO_POINTS[kind], *SLEEVE_POINTS[kind][0], *SLEEVE_POINTS[kind][1]]
    assert sorted(numbers) == list(range(2, len(KPVTON_CATEGORIES[kind].landmarks) + 1))


@pytest.mark.parametrize("kind", range(3))
def test_an_affine_move_is_undone_exactly(kind):
    *_, flat = pair(kind)
    matrix = np.array([[0.8, 0.1, 5], [-0.15, 0.9, 20]])
    found = np.asarray(flows(flat.points, move_points(flat.points, matrix), kind))[: 1 if kind == 2 else 3]
    np.testing.assert_allclose(move_points(found, matrix), np.broadcast_to(pixel_centres(SIZE), found.shape), atol=0.1)


def test_a_sleeve_that_crosses_the_torso_leaves_the_torso_s_warp_alone():
    *_, flat = pair(1)
    crossed = flat.points.copy()
    forearm = LONG_SLEEVE_TOP.indices("fore_outer_l", "cuff_outer_l", "cuff_inner_l", "fore_inner_l")
    crossed[forearm] += np.array([[30, 0], [70, -15], [65, -25], [28, -8]])
    straight, bent = flows(flat.points, flat.points, 1), flows(flat.points, crossed, 1)
    np.testing.assert_array_equal(bent[0], straight[0])
    np.testing.assert_allclose(sample(bent[1], crossed[None, forearm])[0], flat.points[forearm], atol=1)


def test_the_warp_is_batched_over_kinds_and_differentiable():
    pairs = [pair(kind) for kind in range(3)]
    worn, flat = (np.stack([pad_points(item[index].points / 4) for item in pairs]) for index in (2, 3))
    shots = np.stack([shot.image[2::4, 2::4] / 255 for _, shot, *_ in pairs])

    def warped(flat, worn, kind, shots):
        return sample(shots[..., None, :, :, :], piece_flows(flat, worn, kind, (64, 48)))

    together = warped(flat, worn, np.arange(3), shots)
    np.testing.assert_allclose(together[1], warped(flat[1], worn[1], 1, shots[1]), atol=5e-3)
    gradient = jax.grad(lambda worn: warped(flat, worn, np.arange(3), shots).mean())(worn)
    assert np.isfinite(gradient).all()
    assert np.abs(gradient[1, 1:]).sum(-1).all()


def test_pieces_share_out_the_garment_and_leave_the_neck_open():
    _, shot, _, flat = pair(1)
    pieces = cut_pieces(flat, shot.parse > 0)
    assert pieces.sum(0).max() == 1
    assert 0.93 < pieces.sum() / (shot.parse > 0).sum() < 1

    def pieces_between(first, second):
        x, y = ((flat[first] + flat[second]) / 2).astype(int)
        return list(np.flatnonzero(pieces[:, y, x]))

    assert pieces_between("chest_l", "chest_r") == [0]
    assert pieces_between("elbow_outer_l", "elbow_inner_l") == [1]
    assert pieces_between("elbow_outer_r", "elbow_inner_r") == [2]
    assert pieces_between("neck_back", "neck_front") == []


@pytest.mark.parametrize("kind", range(3))
def test_draping_lands_near_the_renderer_s_landmarks(kind):
    errors = []
    for seed in range(6):
        person, _, worn, flat = pair(kind, seed)
        figure = Figure.of(person.parse, person.body, person.joints)
        span = np.linalg.norm(person.joints[1, :2] - person.joints[2, :2])
        tops = (flat, lay_flat(worn, np.random.default_rng(seed)))
        errors.append([np.linalg.norm(drape(top, figure) - worn.points, axis=1).mean() / span for top in tops])
    assert np.mean(errors, axis=0).max() < 0.16
