"""Times pcup through its Python API and its command, beside the machine's limits and CGAL.

    python benchmarks/speed.py [--device cuda] [--only PART ...] [--sizes 2048 100000]

Every case runs in a process of its own, so that its peak memory is its own. Prints Markdown tables.
"""

import argparse
import json
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import psutil

MILLION = 1_000_000
MFLOP = {"pugcn": 1.0, "pugcn-fast": 0.39}  # matrix products for one input point
STAGES = ["neighbours", "judge", "network", "resample", "attributes"]
PCUP = [str(Path(sys.executable).with_name("pcup")), "upsample", "--force", "--quiet"]


def run_process(command, **options):
    """Seconds, peak GB and output of a command. Memory is polled: a child's own count starts at its parent's."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(command, stdout=output, **options)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit(f"failed: {command}")
        output.seek(0)
        return seconds, peak / 1e9, output.read()


def best_of(repeats, work):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def watch_stages(spent):
    """Adds to `spent` the processor time that threads spend in each stage, without the stages nested in it."""
    from pcup.geometry.surface import Surface
    from pcup.pipeline import densify, runner, study
    from pcup.pipeline.steps import judgement

    local = threading.local()

    def watch(owner, name, stage):
        function = getattr(owner, name)

        def timed(*args, **kwargs):
            outer, local.nested = getattr(local, "nested", 0), 0
            started, result = time.thread_time(), function(*args, **kwargs)
            seconds = time.thread_time() - started
            spent[stage] += seconds - local.nested
            local.nested = outer + seconds
            return result

        setattr(owner, name, timed)

    watch(Surface, "of", "neighbours")
    watch(Surface, "crop", "neighbours")
    watch(study, "judge_surface", "judge")
    watch(judgement.Judgement, "confidence", "judge")
    watch(runner.Runner, "children", "network")
    watch(densify, "resample", "resample")
    watch(densify, "propose_on_links", "resample")
    watch(densify, "propose_on_chords", "resample")
    watch(densify, "with_fields", "attributes")


def api_case(kind, count, colour, options):
    """Runs in the child process."""
    import torch
    from inputs import INPUTS

    import pcup

    cloud, device = INPUTS[kind](count), options["device"]
    given = cloud if colour else torch.tensor(cloud.xyz, device=device) if device == "cuda" else cloud.xyz
    synchronise = torch.cuda.synchronize if device == "cuda" else lambda: None
    pcup.upsample(INPUTS[kind](20_000), **options)
    spent, runs = Counter(), []
    watch_stages(spent)
    for _ in range(10 if count < 50_000 else 3 if count < 300_000 or device == "cuda" else 1):
        spent.clear()
        runs.append((best_of(1, lambda: (pcup.upsample(given, **options), synchronise())), dict(spent)))
    print(json.dumps(min(runs, key=lambda run: run[0])))


@cache
def api(kind, count, colour=False, **options):
    _, peak, output = run_process([sys.executable, __file__, "--case", json.dumps([kind, count, colour, options])])
    return *json.loads(output), peak


def row(*cells):
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else f"{c}" for c in cells) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def floors(args):
    import torch

    from pcup.models.kernels import has_bfloat16

    a = torch.randn(2048, 2048, device=args.device)
    products = {"torch.mm": lambda: (a @ a)[0, 0].item()}
    if args.device == "cpu" and torch.backends.mkldnn.is_available():
        products["oneDNN"] = lambda: torch.ops.mkldnn._linear_pointwise(a, a, None, "none", [], "")
    if args.device == "cpu" and has_bfloat16():
        b = a.bfloat16()
        products["oneDNN in bfloat16"] = lambda: torch.ops.mkldnn._linear_pointwise(b, b, None, "none", [], "")
    header("Products by", "GFLOP/s", *(f"{name}: {what}" for name in MFLOP for what in ("floor, s", "run / floor")))
    for library, product in products.items():
        rate, cells = 2 * 2048**3 / best_of(15, product) / 1e9, []
        for model, mflop in MFLOP.items():
            floor = mflop * 1e3 / rate
            cells += [floor, api("object", MILLION, model=model, device=args.device)[0] / floor]
        row(library, rate, *cells)


def sizes(args):
    header("Python API", "points", "model", "seconds", *STAGES, "peak GB")
    for count in args.sizes:
        for kind in ("object", "scan", "rings") if count == MILLION else ("object", "scan"):
            for model in MFLOP:
                seconds, spent, peak = api(kind, count, model=model, device=args.device)
                row(kind, f"{count:,}", model, seconds, *(f"{spent.get(s, 0):.3f}" for s in STAGES), peak)


def variants(args):
    header("A million points", "option", "seconds", "over plain 4x", *STAGES)
    cases = {"--even": {"even": True}, "-r 3": {"ratio": 3}, "-r 16": {"ratio": 16}, "with colour": {"colour": True}}
    for kind in ("object", "scan"):
        plain = api(kind, MILLION, model="pugcn", device=args.device)[0]
        for name, options in cases.items():
            seconds, spent, _ = api(kind, MILLION, model="pugcn", device=args.device, **options)
            row(kind, name, seconds, seconds / plain, *(f"{spent.get(s, 0):.3f}" for s in STAGES))


def features(args):
    """Each at a usual size and at ten times that, so that the time for a point should stay the same."""
    header("Input", "option", "points", "seconds", "µs a point", "peak GB", "ten times as many: µs a point", "peak GB")
    for kind, name, count, options in [
        ("street", "", 30_000, {}),
        ("street", "`--beams`", 30_000, {"beams": 256}),
        ("object", "`--normals`", 50_000, {"normals": True}),
        ("object", "`--confidence`", 50_000, {"confidence": True}),
        ("scan", "`--fill-holes`", 50_000, {"fill_holes": 5}),
        ("scan", "`--density`", 50_000, {"density": 16}),
        ("clusters", "", 50_000, {}),
        ("near_duplicates", "", 50_000, {}),
    ]:
        larger = options | {name: 10 * value for name, value in options.items() if name == "density"}
        smaller = options | ({"beams": 128} if "beams" in options else {})
        (seconds, _, peak), (more, _, higher) = (
            api(kind, n, device=args.device, **chosen) for n, chosen in ((count, smaller), (10 * count, larger))
        )
        row(kind, name, f"{count:,}", seconds, 1e6 * seconds / count, peak, 1e5 * more / count, higher)


def folders(args):
    from inputs import INPUTS

    import pcup

    header("Command, a folder of", "files", "seconds", "ms a file", "peak GB")
    for kind, count, numbers in ("object", 2048, (100, 1000)), ("street", 30_000, (10, 100)):
        for number in numbers:
            with tempfile.TemporaryDirectory() as folder:
                cloud = INPUTS[kind](count)
                for index in range(number):
                    pcup.write(f"{folder}/{index}.ply", cloud)
                seconds, peak, _ = run_process([*PCUP, folder, "-o", f"{folder}/dense", "--device", args.device])
                row(f"{kind}, {count:,} points", f"{number:,}", seconds, 1e3 * seconds / number, peak)


def command(args):
    from inputs import INPUTS

    import pcup

    torch_import = min(run_process([sys.executable, "-c", "import torch"])[0] for _ in range(5))
    header("Command, binary PLY with colour", "points", "seconds", "over `import torch`, s", "over the API", "peak GB")
    with tempfile.TemporaryDirectory() as folder:
        for count in args.sizes:
            for kind in ("object", "scan"):
                pcup.write(f"{folder}/in.ply", INPUTS[kind](count))
                line = [*PCUP, f"{folder}/in.ply", "--device", args.device]
                seconds, peak, _ = min(run_process(line) for _ in range(5 if count < MILLION else 1))
                plain = api(kind, count, model="pugcn", device=args.device)[0]
                row(kind, f"{count:,}", seconds, seconds - torch_import, seconds / plain, peak)
        pcup.write(f"{folder}/in.ply", INPUTS["scan"](2048))
        cold = run_process([*PCUP, f"{folder}/in.ply", "-r", "3"], env=os.environ | {"NUMBA_CACHE_DIR": folder})[0]
    print(f"\n`import torch`: {torch_import:.2f} s. A first run, which compiles the kernels: {cold:.1f} s.")


def files(args):
    from inputs import terrain

    import pcup

    header("Million points a second, with colour", "read", "write")
    cloud = terrain(2 * MILLION)
    with tempfile.TemporaryDirectory() as folder:
        for name, encoding in ("ply", None), ("pcd", None), ("laz", None), ("xyz", None), ("ply", "ascii"):
            path = f"{folder}/cloud.{name}"
            write = best_of(2, lambda: pcup.write(path, cloud, encoding=encoding))  # noqa: B023
            row(f"{encoding or ''} .{name}".strip(), 2 / best_of(2, lambda: pcup.read(path)), 2 / write)  # noqa: B023


def cgal(args):
    from baselines import edge_aware
    from inputs import INPUTS

    header("Object to 4x", "CGAL edge-aware, s", "over pugcn")
    for count in (size for size in args.sizes if size <= MILLION):
        xyz = INPUTS["object"](count).xyz
        seconds = best_of(1, lambda: edge_aware(xyz, 4 * len(xyz)))  # noqa: B023
        row(f"{count:,}", seconds, seconds / api("object", count, model="pugcn", device=args.device)[0])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sizes, floors, variants, features, folders, command, files, cgal)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda", "mps"])
    parser.add_argument(
        "--only", nargs="+", default=[p for p in parts if p != "cgal" or find_spec("CGAL")], choices=list(parts)
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[2048, 100_000, MILLION, 10 * MILLION])
    parser.add_argument("--case", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.case:
        api_case(*json.loads(args.case))
    else:
        for name in args.only:
            parts[name](args)
