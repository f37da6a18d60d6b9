"""Which prediction belongs to which ground truth, by file name."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from pcup.errors import PcupError
from pcup.io import can_read
from pcup.io.files import RESULT_TAG


@dataclass
class Shape:
    name: str
    gt: Path
    mesh: Path | None
    preds: dict[Path, Path] = field(default_factory=dict)  # its file in each of the prediction folders


def files_in(path: Path) -> list[Path]:
    """The file itself, or the clouds and meshes directly in a folder."""
    if not path.exists():
        raise PcupError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if can_read(file) and not file.name.startswith("."))
    if not (files := [file for file in files if not file.is_dir()]):
        raise PcupError(f"{path}: no point clouds or meshes in this folder")
    return files


def pair(preds: list[Path], gt: Path, mesh: Path | None = None) -> tuple[list[Shape], list[str]]:
    """The shapes that some prediction is meant for, and a line for each file that is left over.

    Two single files pair whatever their names. A folder of predictions must cover all of the ground truth.
    """
    truths, errors = _by_name(files_in(gt)), []
    found: dict[str, dict[Path, Path]] = defaultdict(dict)
    for pred in preds:
        claims, files = defaultdict(list), files_in(pred)
        names = _matches([file.stem for file in files], truths) if pred.is_dir() or gt.is_dir() else [gt.stem]
        for file, name in zip(files, names, strict=True):
            if name is None:
                errors.append(f"{file}: no ground truth of that name in {gt}")
            else:
                claims[name].append(file)
        for name in truths if pred.is_dir() else list(claims):
            chosen = found[name]  # a shape without a prediction still counts as expected
            if len(claims[name]) == 1:
                chosen[pred] = claims[name][0]
            elif claims[name]:
                errors.append(f"{_listed(claims[name])}: more than one prediction for {truths[name][0]}")
            else:
                errors.append(f"{truths[name][0]}: no prediction of that name in {pred}")

    meshes = _by_name(files_in(mesh)) if mesh else {}
    shapes = []
    for name, chosen in sorted(found.items()):
        single = mesh is not None and not mesh.is_dir() and not gt.is_dir()
        surfaces = meshes.get(next(iter(meshes)) if single else _match(name, meshes) or "", [])
        shape = Shape(name, truths[name][0], surfaces[0] if surfaces else None)
        if len(truths[name]) > 1 or len(surfaces) > 1:
            errors.append(f"{_listed(max(truths[name], surfaces, key=len))}: more than one ground truth of that name")
        elif mesh and not surfaces:
            errors.append(f"{shape.gt}: no mesh of that name in {mesh}")
        else:
            shape.preds = chosen
        shapes.append(shape)
    return shapes, errors


def _by_name(files: list[Path]) -> dict[str, list[Path]]:
    names = defaultdict(list)
    for file in files:
        names[file.stem].append(file)
    return dict(names)


def _matches(stems: list[str], names: dict[str, list[Path]]) -> list[str | None]:
    """The name that each stands for: its own, or one with another method's suffix, as in cow_4X or cow_out.

    Where two names fit, the suffix that more files have decides. A bare number may mean another shape, as in chair_2,
    unless it recurs.
    """
    exact = [_match(stem, names) for stem in stems]
    free = names.keys() - set(exact)
    readings = [
        {} if name else {stem[at:]: stem[:at] for at, sign in enumerate(stem) if sign in "_-. " and stem[:at] in free}
        for stem, name in zip(stems, exact, strict=True)
    ]
    uses = Counter(suffix for reading in readings for suffix in reading)

    def clearest(reading: dict[str, str]) -> str | None:
        most = max(map(uses.__getitem__, reading), default=0)
        best = [suffix for suffix in reading if uses[suffix] == most]
        return reading[best[0]] if len(best) == 1 and (most > 1 or not best[0][1:].isdigit()) else None

    return [name or clearest(reading) for name, reading in zip(exact, readings, strict=True)]


def _match(name: str, names: dict[str, list[Path]]) -> str | None:
    while name not in names:
        name, tags = RESULT_TAG.subn("", name)
        if not tags:
            return None
    return name


def _listed(files: list[Path]) -> str:
    return " and ".join(map(str, files))
