import numpy as np
import pyproj
import pytest

from pcup import Cloud, PcupError, PcupWarning, io
from pcup.io.crs import from_geo_keys, metric_frame, with_crs

pytestmark = pytest.mark.filterwarnings("error")

US_FOOT = 1200 / 3937
UTM = [[500_000, 4_900_000, 100], [500_100, 4_900_100, 130]]


@pytest.mark.parametrize("metadata", [{}, {"crs": "EPSG:32612"}, {"crs": "EPSG:2992+6360"}, {"xy_unit": 0.3048}])
def test_one_unit_needs_no_frame(metadata):
    assert metric_frame(Cloud(UTM, {}, metadata)) is None


@pytest.mark.parametrize(
    "longitudes", [(-94.68, -94.67), (179.995, -179.995), (265.32, 265.33)], ids=["plain", "date line", "to 360"]
)
def test_degrees_become_true_distances(longitudes):
    xyz = np.array([[longitudes[0], 61.03, 40], [longitudes[1], 61.04, 70], [np.nan] * 3])
    frame = metric_frame(Cloud(xyz, {}, {"crs": "EPSG:4326"}))
    metric = frame.to_metric(xyz[:2])
    _, _, distance = pyproj.Geod(ellps="WGS84").inv(*xyz[0, :2], *xyz[1, :2])
    assert np.linalg.norm(metric[1, :2] - metric[0, :2]) == pytest.approx(distance, rel=1e-7)
    assert metric[:, 2].tolist() == [40, 70] and frame.metres_per_unit == 1
    np.testing.assert_allclose(frame.from_metric(metric), xyz[:2], rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    "metadata",
    [
        {"crs": pyproj.CRS("EPSG:26912+6360").to_wkt("WKT1_GDAL")},
        from_geo_keys({3072: 26912, 4099: 9003}),
        from_geo_keys({3072: 26912, 4096: 6360}),
        from_geo_keys({1024: 1, 2048: 4269, 3072: 32767, 3076: 9001, 4099: 9003}),
    ],
)
def test_metres_with_heights_in_feet(metadata):
    cloud = Cloud(UTM, {}, metadata)
    frame = metric_frame(cloud)
    assert frame.metres_per_unit == pytest.approx(US_FOOT)
    np.testing.assert_allclose(frame.to_metric(cloud.xyz), cloud.xyz * [1, 1, US_FOOT])
    np.testing.assert_allclose(frame.from_metric(frame.to_metric(cloud.xyz)), cloud.xyz)


@pytest.mark.parametrize(
    ("xyz", "crs", "cause"),
    [
        (UTM, "EPSG:4326", "not degrees"),
        ([[1, 1, 0], [20, 30, 5]], "EPSG:4326", "not degrees"),
        (UTM, pyproj.CRS("EPSG:2991+6360").to_wkt("WKT1_GDAL"), "outside"),
        (UTM, "PROJCS[nonsense", "doesn't know"),
    ],
    ids=["large", "local", "elsewhere", "unreadable"],
)
def test_a_crs_that_the_points_contradict(xyz, crs, cause):
    with pytest.warns(PcupWarning, match=cause):
        assert metric_frame(Cloud(xyz, {}, {"crs": crs})) is None


def test_a_table_of_longitudes_and_latitudes(saved):
    cloud = io.read(saved("a.csv", "Lat,Lon,Alt\n48.1,11.5,520\n48.101,11.5,530\n"))
    assert np.ptp(metric_frame(cloud).to_metric(cloud.xyz), axis=0) == pytest.approx([0, 111.2, 10], abs=0.1)


def test_the_samples(data):
    assert metric_frame(io.read(data / "formats/v12_degrees_epsg4326.las")) is not None
    assert metric_frame(io.read(data / "scans/als_autzen_rgb.laz")) is None
    for name in ("scans/tls_lone_star.laz", "formats/rgb.copc.laz"):
        with pytest.warns(PcupWarning, match="the file says"):
            assert metric_frame(io.read(data / name)) is None


def terrain(centre, width, relief, rough=0.0):
    rng = np.random.default_rng(0)
    plan = rng.random((3000, 2))
    heights = relief * (np.sin(5 * plan[:, 0]) + np.cos(4 * plan[:, 1])) / 4 + rough * rng.random(3000)
    return np.column_stack([centre + plan * width, 100 + heights])


def mast(radius, height, lean=0.0):
    angle, z = np.random.default_rng(0).random((2, 3000)) * [[2 * np.pi], [height]]
    return np.column_stack([12 + radius * np.cos(angle) + lean * z, 30 + radius * np.sin(angle), z])


@pytest.mark.parametrize(
    "xyz",
    [
        terrain([8, 47], 3e-4, 10),
        terrain([47, -122], 0.01, 5),
        terrain([265, -33], 1, 900),
        terrain([-0.1, 51.5], 1e-3, 0.1),
        terrain([8, 47], 0.005, 1, rough=30),
    ],
    ids=["site", "latitude first", "tile", "car park", "forest"],
)
def test_unnamed_degrees_ask_for_the_crs(tmp_path, xyz):
    io.write(tmp_path / "a.las", xyz)
    with pytest.raises(PcupError, match=r"--crs EPSG:4326.*--crs none"):
        metric_frame(io.read(tmp_path / "a.las"))
    assert metric_frame(io.read(tmp_path / "a.las", crs="none")) is None


@pytest.mark.parametrize(
    "xyz", [terrain([8, 47], 30, 10), terrain([8, 47], 0.05, 0.05), mast(0.04, 12), mast(0.1, 9, 0.05), mast(0.01, 3)]
)
def test_slender_and_small_things_in_metres_pass(xyz):
    assert metric_frame(Cloud(xyz)) is None


def test_longitude_and_latitude_by_name_in_any_format(tmp_path, saved):
    names = ("Latitude", "Longitude", "Sounding")
    np.save(tmp_path / "a.npy", np.array([(47, 8, 5)], [(name, "f8") for name in names]))
    pcd = saved("a.pcd", f"FIELDS {' '.join(names)}\nPOINTS 1\nDATA ascii\n47 8 5\n")
    for cloud in (io.read(tmp_path / "a.npy"), io.read(pcd), io.read(saved("a.xyz", "47 8 5"), columns="lat,lon,z")):
        assert cloud.xyz.tolist() == [[8, 47, 5]] and cloud.metadata["crs"] == "EPSG:4326"


@pytest.mark.parametrize("header", ["X (m),Y (m),Z (ft)", "lon,lat,alt_ft"])
def test_heights_in_feet_by_name(saved, header):
    assert metric_frame(io.read(saved("a.csv", f"{header}\n8,47,5\n"))).metres_per_unit == 0.3048


def test_the_users_word_is_followed_or_refused_aloud():
    site = Cloud([[1, 1, 0], [20, 30, 5]], {}, {"crs": "EPSG:26912", "z_unit": 0.3048})
    assert metric_frame(with_crs(site, "EPSG:4326")).metres_per_unit == 1
    assert metric_frame(with_crs(site, "None")) is None and site.metadata["crs"] == "EPSG:26912"
    assert metric_frame(with_crs(Cloud(UTM), "EPSG:2991+6360")).metres_per_unit == pytest.approx(US_FOOT)
    with pytest.raises(PcupError, match="range of degrees"):
        metric_frame(with_crs(Cloud(UTM), "EPSG:4326"))
    for text in ("EPSG:0", "", "EPSG:5703"):
        with pytest.raises(PcupError, match="--crs must be"):
            with_crs(site, text)


def test_a_latitude_in_x_is_noted():
    xyz = np.array([[60, 120, 0], [60, 120.001, 0]])
    with pytest.warns(PcupWarning, match="x is taken as the latitude"):
        frame = metric_frame(with_crs(Cloud(xyz), "EPSG:4326"))
    assert np.ptp(frame.to_metric(xyz), axis=0) == pytest.approx([0, 55.8, 0], abs=0.1)
    np.testing.assert_allclose(frame.from_metric(frame.to_metric(xyz)), xyz)
