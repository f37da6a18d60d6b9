import pytest

from pcup import PcupError
from pcup.evaluation.pairing import pair


@pytest.fixture
def folder(tmp_path):
    def make(name, *files):
        (tmp_path / name).mkdir()
        for file in files:
            (tmp_path / name / file).touch()
        return tmp_path / name

    return make


def paired(shapes):
    return {file.name: shape.gt.name for shape in shapes for file in shape.preds.values()}


def test_names_with_dots_tags_and_common_beginnings(folder):
    expected = {
        "0269.ab1.xyz": "0269.ab1.off",
        "0269.ab2_x1.5.ply": "0269.ab2.off",
        "cow_x4_x4.PLY": "cow.obj",
        "m32_x16.pcd": "m32.stl",
        "m329_n5000.ply": "m329.glb",
        "beam_x2.xyz": "beam_x2.ply",
        "beam.xyz": "beam.ply",
    }
    shapes, errors = pair([folder("pred", *expected, "notes.md", "._cow.ply")], folder("gt", *expected.values()))
    assert paired(shapes) == expected and not errors


def test_other_methods_suffixes(folder):
    truths = folder("gt", "cow.off", "chair.off", "chair_2.off")
    for number, suffix in enumerate(["_4X", "_out", "-dense", "_8192", ".pred"]):
        expected = {f"{name}{suffix}.xyz": f"{name}.off" for name in ("cow", "chair", "chair_2")}
        shapes, errors = pair([folder(str(number), *expected)], truths)
        assert paired(shapes) == expected and not errors


def test_a_suffix_that_leaves_doubt_pairs_nothing(folder):
    truths = folder("gt", "cow.off", "chair.off", "chair_b.off")
    shapes, errors = pair([folder("pred", "cow_in.xyz", "cow_up.xyz", "chair_b_out.xyz", "cowboy.xyz")], truths)
    assert not paired(shapes)
    assert sum("more than one prediction" in error for error in errors) == 1


def test_leftovers_on_both_sides_are_named(folder):
    shapes, errors = pair([folder("pred", "cow.xyz", "chair_2.xyz")], folder("gt", "cow.off", "chair.off"))
    assert paired(shapes) == {"cow.xyz": "cow.off"} and len(shapes) == 2
    assert "chair_2.xyz" in errors[0] and "chair.off" in errors[1]


def test_nothing_is_guessed_where_names_clash(folder):
    shapes, errors = pair([folder("pred", "a.ply", "a_x4.ply", "b.ply")], folder("gt", "a.off", "b.off", "b.xyz"))
    assert not paired(shapes) and "a_x4.ply" in errors[0] and "b.xyz" in errors[1]


def test_single_files(folder):
    pred, gt = folder("pred", "cow_x4.ply") / "cow_x4.ply", folder("gt", "cow.off", "pig.off")
    for truth, expected in ((gt, "cow.off"), (gt / "pig.off", "pig.off")):
        shapes, errors = pair([pred], truth)
        assert paired(shapes) == {"cow_x4.ply": expected} and not errors


def test_each_true_cloud_needs_its_mesh(folder):
    names = "a.xyz", "b.xyz"
    shapes, errors = pair([folder("pred", *names)], folder("gt", *names), folder("mesh", "a.off", "c.off"))
    assert paired(shapes) == {"a.xyz": "a.xyz"} and shapes[0].mesh.name == "a.off"
    assert len(errors) == 1 and "b.xyz: no mesh" in errors[0]


def test_an_empty_folder_is_refused(folder):
    with pytest.raises(PcupError, match="no point clouds"):
        pair([folder("pred")], folder("gt", "a.off"))
