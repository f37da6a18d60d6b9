"""A training run's settings. Their names are those of the TOML file, and of the recipe in a checkpoint."""

import dataclasses
import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pcup.errors import PcupError

LENGTHS = ("steps", "epochs", "minutes")
LARGEST_FILE = 1 << 20


def within(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def share(default: float) -> Any:
    return within(default, 0, 1)


def weight(default: float = 0.0) -> Any:
    return within(default, 0, 1e6)


def one_of(*choices: str) -> Any:
    return field(default=choices[0], metadata={"choices": choices})


@dataclass(frozen=True)
class Loss:
    surface: float = weight()
    height: float = weight(1.0)  # within the surface loss
    even_height: float = weight()  # on top of that, in evenly sampled patches
    denoised_height: float = weight()  # and in those that train --denoise
    wide_gaps: float = weight()  # within the surface loss too, on the fourth power of the gaps
    overshoot: float = weight()  # likewise, on the distance past a border or an edge
    teacher: float = weight()  # on the distance from the teacher's points
    chamfer: float = weight()
    chamfer_cutoff: float = weight(100.0)  # times the mean; 0 for none
    emd: float = weight()
    emd_squared: bool = False
    repulsion: float = weight()
    repulsion_form: str = one_of("hinge", "gaussian")
    uniform: float = weight()
    adversarial: float = weight()
    l2: float = weight()

    def __post_init__(self) -> None:
        if not (self.surface or self.chamfer or self.emd):
            raise PcupError("one of loss.surface, loss.chamfer and loss.emd must be above 0")


@dataclass(frozen=True)
class Scanner:
    """Shares of the patches. The first four are relative to their sum. Noise is in input spacings."""

    even: float = share(0.45)
    random: float = share(0.3)
    lines: float = share(0.21)
    raster: float = share(0.04)
    one_sided: float = share(0.2)
    holes: float = share(0.2)
    wires: float = share(0.025)
    lattices: float = share(0.0)  # smooth sheets that are sampled in exact rows, as rasters and remeshed surfaces are
    scenes: float = share(0.0)  # cut from scans of places built around the meshes, to which the others don't apply
    noise: float = share(0.35)
    least_noise: float = within(0.02, 1e-6, 10)
    most_noise: float = within(0.5, 1e-6, 10)
    ranging: float = share(0.4)  # of the noisy patches: noise along the line of sight only
    outliers: float = share(0.25)  # of the noisy patches
    keep: float = share(0.6)  # the measured points stay; the rest train for --denoise
    stretch: float = share(0.15)  # deviation of the random linear map that varies each mesh

    def __post_init__(self) -> None:
        if not self.even + self.random + self.lines + self.raster:
            raise PcupError("one of scanner.even, .random, .lines and .raster must be above 0")
        if self.least_noise > self.most_noise:
            raise PcupError("scanner.least_noise is above scanner.most_noise")


@dataclass(frozen=True)
class Recipe:
    arch: str = ""
    model: str = ""  # the weights to start from
    teacher: str = ""  # a network whose output to imitate
    from_scratch: bool = False
    steps: int = within(0, 0, 1e12)  # exactly one of these three is above 0
    epochs: float = within(0.0, 0, 1e9)
    minutes: float = within(0.0, 0, 1e9)
    batch_size: int = within(16, 1, 1024)
    patch_size: int = within(512, 64, 2048)
    optimiser: str = one_of("muon", "adam")
    learning_rate: float = within(4e-3, 0, 10)
    warmup_steps: int = within(100, 0, 1e9)
    decay: float = share(0.7)  # the last part of the run, over which the learning rate falls to 1%
    scaling: float = within(0.0, 0, 0.9)  # unit-ball patches grow or shrink by up to this share
    precision: str = one_of("auto", "float32", "bfloat16")
    compile: bool = True  # on CUDA only
    seed: int = within(0, 0, 2**63 - 1)
    pool_size: int = within(512, 1, 65536)  # patches in memory
    pool_reuse: int = within(4, 1, 1024)  # scans of each before the pool is cut anew
    validation_share: float = within(0.05, 0, 0.5)
    validation_patches: int = within(128, 1, 4096)
    validations: int = within(10, 1, 1000)
    save_seconds: float = within(30.0, 0, 1e9)
    network: dict[str, Any] = field(default_factory=dict)
    loss: Loss = field(default_factory=lambda: Loss(surface=1.0))
    scanner: Scanner = field(default_factory=Scanner)
    draws: dict[str, float] = field(default_factory=dict)  # file patterns, and how often their files are drawn

    def __post_init__(self) -> None:
        if sum(bool(getattr(self, name)) for name in LENGTHS) != 1:
            raise PcupError("exactly one of steps, epochs and minutes must be above 0")
        if bool(self.teacher) != bool(self.loss.teacher):
            raise PcupError("teacher and loss.teacher go together: give both or neither")
        if self.pool_size < self.batch_size:
            raise PcupError(f"pool_size ({self.pool_size}) must be at least batch_size ({self.batch_size})")

    @staticmethod
    def of(settings: Mapping[str, Any]) -> Recipe:
        values = checked(settings)
        tables = {name: kind(**values[name]) for name, kind in TABLES.items() if name in values}
        return Recipe(**values | tables)


TABLES: dict[str, type] = {"loss": Loss, "scanner": Scanner}
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def checked(settings: Mapping[str, Any], kind: type = Recipe, prefix: str = "") -> dict[str, Any]:
    """Some or all of the settings, once their names, types and ranges are known to be right."""
    fields, result = {entry.name: entry for entry in dataclasses.fields(kind)}, dict(settings)
    if sum(bool(settings.get(name)) for name in LENGTHS) > 1:
        raise PcupError("give only one of steps, epochs and minutes")
    for name, value in settings.items():
        if name not in fields:
            known = [*fields, *(f"{table}.{key.name}" for table in TABLES for key in dataclasses.fields(TABLES[table]))]
            guess = "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(name, known, 1))
            raise PcupError(f"unknown setting {prefix + name!r}{guess}")
        if fields[name].default is not dataclasses.MISSING:
            result[name] = _checked_value(prefix + name, value, fields[name])
        elif not isinstance(value, Mapping):
            raise PcupError(f"{name} must be a table, not {value!r}")
        elif name in TABLES:
            result[name] = checked(value, TABLES[name], f"{name}.")
        elif name == "draws":
            result[name] = {key: _checked_value(f"draws.{key}", often, weight()) for key, often in value.items()}
    return result


def _checked_value(name: str, value: Any, entry: dataclasses.Field) -> Any:
    kind: type = type(entry.default)
    if type(value) is not kind and (type(value), kind) != (int, float):
        raise PcupError(f"{name} must be {KINDS[kind]}, not {value!r}")
    if "choices" in entry.metadata and value not in entry.metadata["choices"]:
        raise PcupError(f"{name} must be one of {', '.join(entry.metadata['choices'])}, not {value!r}")
    if "range" in entry.metadata and not entry.metadata["range"][0] <= value <= entry.metadata["range"][1]:
        raise PcupError("{} must be {:g} to {:g}, not {}".format(name, *entry.metadata["range"], value))
    return kind(value)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers win, key by key within a table. A length of any kind replaces an earlier one."""
    result: dict[str, Any] = {}
    for layer in layers:
        if any(name in layer for name in LENGTHS):
            result = {name: value for name, value in result.items() if name not in LENGTHS}
        for name, value in layer.items():
            both_tables = isinstance(value, Mapping) and isinstance(result.get(name), Mapping)
            result[name] = {**result[name], **value} if both_tables else value
    return result


def read_config(path: Path) -> dict[str, Any]:
    try:
        if not path.is_file() or path.stat().st_size > LARGEST_FILE:
            raise PcupError("larger than 1 MiB, the limit for a recipe" if path.is_file() else "no such file")
        return checked(tomllib.loads(path.read_text("utf-8-sig")))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise PcupError(f"{path}: not TOML in UTF-8: {error}") from error
    except PcupError as error:
        raise PcupError(f"{path}: {error}") from error


def parse_assignment(text: str) -> dict[str, Any]:
    """`loss.uniform=10` as settings. The value is TOML, or else plain text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise PcupError(f"a setting is written NAME=VALUE, not {text!r}")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        parsed = value
    table, dot, name = key.partition(".")
    return checked({table: {name: parsed} if dot else parsed})
