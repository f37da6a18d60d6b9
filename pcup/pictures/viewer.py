"""Open3D's window on several clouds, shown one at a time from the same viewpoint."""

import ctypes
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from pcup.cloud import Cloud
from pcup.errors import PcupError
from pcup.pictures.camera import choose_axes, undistorted
from pcup.pictures.render import BACKGROUND, own_colours
from pcup.pictures.surface import normals_at, sample

WINDOW = (1280, 800)
SPACE = ord(" ")
DEBIAN_PACKAGES = "libgl1 libegl1 libgomp1 libidn2-0 libudev1 libusb-1.0-0 libx11-6"


def load_open3d() -> ModuleType:
    try:
        import open3d
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "open3d":
            raise PcupError("the viewer needs Open3D, pcup's `view` extra: pip install open3d") from error
        raise PcupError(f"Open3D can't load ({error}). On Debian or Ubuntu: apt install {DEBIAN_PACKAGES}") from error
    return open3d


def show(clouds: list[Cloud], on_switch: Callable[[int], None]) -> None:
    """Blocks until the window closes. The space bar shows the next cloud, and `on_switch` gets its index."""
    open3d = load_open3d()
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    window = open3d.visualization.VisualizerWithKeyCallback()
    if not (_has_display() and window.create_window("pcup view", *WINDOW)):
        raise PcupError(
            "can't open a window: the viewer needs a display with OpenGL. "
            "`pcup upsample --preview out.png` draws a picture without one"
        )
    clouds = undistorted(*clouds)
    _, up, towards = choose_axes(clouds[0].xyz)
    origin = np.median(sample(clouds[0].xyz), axis=0)  # OpenGL's float32 would round map coordinates
    shapes = [_shape(open3d, cloud, origin, towards) for cloud in clouds]
    shown = 0

    def switch(_: Any) -> bool:
        nonlocal shown
        window.remove_geometry(shapes[shown], reset_bounding_box=False)
        shown = (shown + 1) % len(shapes)
        window.add_geometry(shapes[shown], reset_bounding_box=False)
        on_switch(shown)
        return True

    # The clipping planes come from the bounds of all that was ever added, so each cloud goes in once.
    for shape in shapes:
        window.add_geometry(shape)
    for shape in shapes[1:]:
        window.remove_geometry(shape, reset_bounding_box=False)
    window.get_view_control().set_front(towards)
    window.get_view_control().set_up(up)
    window.get_render_option().point_size = 3
    window.get_render_option().background_color = BACKGROUND
    window.register_key_callback(SPACE, switch)
    on_switch(shown)
    window.run()
    window.destroy_window()


def _has_display() -> bool:
    """Without one, Open3D 0.20 on Linux reports success, draws off screen and waits for ever for a key."""
    if sys.platform != "linux" or os.environ.get("WAYLAND_DISPLAY"):
        return True
    x11 = ctypes.CDLL("libX11.so.6")  # Open3D has loaded it already
    x11.XOpenDisplay.restype = ctypes.c_void_p
    return bool(x11.XOpenDisplay(None))  # left open: an X server may reset when its last client leaves


def _shape(open3d: ModuleType, cloud: Cloud, origin: np.ndarray, towards: np.ndarray) -> Any:
    points = cloud.xyz - origin
    shape = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    shape.colors = open3d.utility.Vector3dVector(own_colours(cloud, np.arange(len(cloud))))
    normals = normals_at(points)
    shape.normals = open3d.utility.Vector3dVector(np.where((normals @ towards)[:, None] < 0, -normals, normals))
    return shape
