import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_meshes import grid, on_sphere

from pcup import Cloud
from pcup.pictures.camera import Camera, choose_axes, frame
from pcup.pictures.preview import preview
from pcup.pictures.render import draw, own_colours

FRONT = Camera(np.eye(3), np.zeros(3), 10, (41, 41))


def ink(picture):
    return np.asarray(picture).min(axis=2) < 240


def coloured(points, colour):
    return Cloud(
        points,
        {name: np.full(len(points), value) for name, value in zip(("red", "green", "blue"), colour, strict=True)},
    )


@given(st.floats(0, 8))
def test_a_point_is_a_disk_where_it_projects(radius):
    picture = draw(np.array([[1.0, 0.5, 0]]), lambda rows: np.zeros((1, 3)), FRONT, radius, 1)
    y, x = np.mgrid[:41, :41]
    assert np.array_equal(ink(picture), (x - 30) ** 2 + (y - 15) ** 2 <= radius**2)


@pytest.mark.parametrize("near", [0, 1])
def test_the_nearer_point_hides_the_farther(near):
    points = np.array([[0, 0, -1.0], [0, 0, -1]])
    points[near, 2] = 1
    picture = draw(points, lambda rows: np.eye(3)[rows], FRONT, 3, 1)
    assert np.argmax(picture.getpixel((20, 20))) == near


def test_a_sphere_is_lit_from_the_upper_left():
    picture = np.asarray(draw(2 * on_sphere(5000), lambda rows: np.full((len(rows), 3), 0.8), FRONT, 1, 1), int)
    assert picture[10, 12, 0] > picture[31, 31, 0] + 50


@pytest.mark.parametrize("white", [1.0, 255, 65535])
def test_colour_ranges(white):
    assert own_colours(coloured(grid(2), (white, 0, white / 5)), np.arange(1))[0] == pytest.approx([1, 0, 0.2])


def test_terrain_is_seen_from_above_and_a_depth_frame_from_its_camera():
    right, up, towards = choose_axes(grid(30) * 500 + [5e5, 5e6, 90])
    assert up[2] > 0.5 and towards[2] > 0.5 and np.cross(right, up) == pytest.approx(towards)
    _, up, towards = choose_axes(grid(30) + np.array([-0.5, -0.5, 2]))
    assert up[1] < -0.9 and towards[2] < -0.9


def test_an_outlier_does_not_shrink_the_subject():
    x, y, _ = frame(np.r_[on_sphere(1000), [[1e4, 0, 0]]], (100, 100)).project(on_sphere(1000))
    assert min(x.min(), y.min()) >= 0 and max(x.max(), y.max()) <= 100 and np.ptp(y) > 60


def test_before_is_left_and_after_is_right_even_in_map_coordinates():
    far = np.array([5e5, 5e6, 0])
    before, after = coloured(on_sphere(500) + far, (0, 255, 0)), coloured(on_sphere(2000) + far, (0, 0, 255))
    pixels = np.asarray(preview(before, after), int)
    shares = []
    for half, channel in zip(np.array_split(pixels, 2, axis=1), (1, 2), strict=True):
        own = half[..., channel] - half[..., 3 - channel] > 100
        shares.append([part.mean() for part in np.array_split(own, [620])])
    assert (np.array(shares[1]) > 2 * np.array(shares[0])).all() and min(shares[0]) > 0.01


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("points", [np.zeros((1, 3)), np.ones((50, 3)), np.arange(30.0).reshape(10, 3), 1e-9 * grid(5)])
def test_degenerate_clouds_are_drawn(points):
    assert ink(preview(Cloud(points), Cloud(np.r_[points, points]))).any()


def test_degrees_are_drawn_as_on_a_map():
    hill = Cloud(on_sphere(3000) * [1e-3, 1e-3, 111] + [10, 0, 0], metadata={"crs": "EPSG:4326"})
    assert ink(preview(hill, hill))[60:600].mean() > 0.25
