"""A damaged file is read or refused in one line: soon, within bounded memory, and with nothing else on stderr."""

import os
import re
import time
import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pcup import Cloud, PcupError, io
from pcup.io.mesh import SUFFIXES, read_mesh

pytestmark = pytest.mark.filterwarnings("error", "ignore::pcup.PcupWarning")

EXAMPLES = int(os.environ.get("PCUP_FUZZ_EXAMPLES", "60"))
ROWS = "".join(f"{row * 7 % 5}.5 {row}.25 -{row % 3}.125\n" for row in range(6))
FACES = "element face 2\nproperty list uchar int vertex_indices\nend_header\n"
PLY = "ply\nformat {} 1.0\nelement vertex 6\nproperty float x\nproperty float y\nproperty float z\n" + FACES
SEEDS = {
    "mesh.ply": (PLY.format("ascii") + ROWS + "3 0 1 2\n4 0 1 2 3\n").encode(),
    "binary_mesh.ply": PLY.format("binary_little_endian").encode() + bytes(72) + b"\3" + bytes(12) + b"\2" + bytes(8),
    "a.off": f"OFF\n6 1 0\n{ROWS}3 0 1 2\n".encode(),
    "a.obj": (re.sub("(?m)^(?=.)", "v ", ROWS) + "vn 0 0 1\nf 1//1 2//1 -1//1\n").encode(),
    "quoted.csv": ("id;X (m);Y;Z;note\n" + '007;1,5;2;3;"a ""b""\nc"\n#8;4;5,25;;d\n' * 3).encode(),
    "grid.asc": f"ncols 3\nnrows 6\nxllcorner 1\nyllcenter 2\ncellsize 0.5\nNODATA_value -1\n{ROWS}".encode(),
    "points3D.txt": b"1 1.5 2 3 10 20 30 0.5 1 2\n" * 3,
    "a.ptx": f"3\n2\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n5 6 7 1\n{ROWS}".encode(),
}
WRITTEN = ["ascii.ply", "binary.ply", "ascii.pcd", "binary.pcd", "binary_compressed.pcd"]
WRITTEN += [f"a.{suffix}" for suffix in ("csv", "xyz", "pts", "las", "laz", "npy", "bin")]
PIECES = [b"", b"0", b"-1", b"nan", b"inf", b"1e999", b"1e308", b"9" * 9, b"9" * 19, b"9" * 400, b"x", b"list", b"_"]
PIECES += [
    b"\n",
    b"\r",
    b" ",
    b",",
    b'"',
    b"#",
    b"\0",
    b"\0" * 4,
    b"\xff",
    b"\xff" * 4,
    b"\xff\xff\xff\x7f",
    b"\xc2\xb2",
]
EDITS = st.tuples(
    st.sampled_from(["word", "overwrite", "overwrite", "insert", "cut"]),
    st.integers(0, 1999),
    st.sampled_from(PIECES) | st.binary(min_size=1, max_size=4),
)


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("seeds"), np.random.default_rng(0)
    fields = {name: rng.integers(0, 256, 12, np.uint8) for name in ("red", "green", "blue", "intensity", "tag")}
    cloud = Cloud(rng.integers(-99, 99, (12, 3)) / 8, fields, {"crs": "EPSG:4326", "no_data": {"tag": 0}})
    with warnings.catch_warnings(action="ignore"):
        for name in WRITTEN:
            io.write(folder / name, cloud, encoding=None if name.startswith("a.") else name.partition(".")[0])
    return SEEDS | {name: (folder / name).read_bytes() for name in WRITTEN}


def edited(content, kind, place, piece):
    if kind == "word" and (words := list(re.finditer(rb"[\w.-]+", content))):
        start, end = words[place % len(words)].span()
    else:
        start = place % (len(content) + 1)
        end = {"overwrite": start + len(piece), "cut": len(content)}.get(kind, start)
    return content[:start] + piece + content[end:]


@pytest.mark.parametrize("name", [*SEEDS, *WRITTEN])
@settings(max_examples=EXAMPLES, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=st.lists(EDITS, min_size=1, max_size=3))
def test_damage_is_refused_in_one_line(seeds, saved, capfd, name, edits):
    content = seeds[name]
    for edit in edits:
        content = edited(content, *edit)
    path = saved(name, content)
    for step in (io.size_of, io.read, *([read_mesh] if path.suffix in SUFFIXES else [])):
        start = time.process_time()
        tracemalloc.start()
        try:
            step(path)
        except PcupError as error:
            assert str(error).startswith(f"{path}: ") and len(str(error).splitlines()) == 1
        finally:
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        assert peak < 200e6 and time.process_time() - start < 10
    assert not capfd.readouterr().err
