import numpy as np
import pyproj
import pytest

from pcup import Cloud, PcupWarning, io
from pcup.io.crs import from_geo_keys, metric_frame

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
