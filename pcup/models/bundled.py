"""The models that ship with pcup."""

from pathlib import Path

from pcup.errors import PcupError

DEFAULT, FAST, JUDGE = "pugcn", "pugcn-fast", "judge"
BUNDLED = {
    "pugcn": "PU-GCN in local frames; the most accurate",
    "pugcn-fast": "the same, smaller and about twice as fast",
    "pugcn-paper": "the published network, on 256-point patches; for comparisons",
}
BUNDLED_NAMES = (*BUNDLED, JUDGE)  # of every file of weights


def for_light_work[Source](model: Source) -> Source | str:
    """In later passes and among scan lines, the small network does as well as the default."""
    return FAST if model == DEFAULT else model


def find_checkpoint(model: str | Path) -> Path:
    """The file of a bundled model, or else the path that was given."""
    if model in BUNDLED_NAMES:
        package = Path(__file__).parents[1]
        folder = package / "weights" if (package / "weights").is_dir() else package.parent / "weights"  # a checkout
        return folder / f"{model}.safetensors"
    if not Path(model).is_file():
        raise PcupError(f"{model}: neither a bundled model ({', '.join(BUNDLED)}) nor a file")
    return Path(model)
