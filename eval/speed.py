"""Both implementations side by side, with ratios and peak memory. Run it on an otherwise idle machine.

    python -m eval.speed [--only NAME,...] [--real-data DIR] [--devkit-python PATH] [--device cuda]

`--real-data` holds nuscenes/mini and benchmarks/benchmarks.tar.xz; cases that need it are skipped without it.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import psutil

import road_graphs
from road_graphs.evaluation.rendering import Table

RSG = [sys.executable, "-m", "road_graphs"]


def measure(*command, with_children=False):
    """Wall time and peak resident memory. Summing over children means polling, which spoils the timing."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([str(word) for word in command], stdout=out, stderr=errors)
        while with_children and process.status() != psutil.STATUS_ZOMBIE:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            time.sleep(0.02)
        _, status, usage = os.wait4(process.pid, 0)
        result = {"seconds": time.perf_counter() - start, "memory": max(peak, usage.ru_maxrss * 1024)}
        out.seek(0), errors.seek(0)
        if status:
            raise RuntimeError(f"{command} failed:\n{errors.read()[-2000:]}")
        last = ["", *out.read().splitlines()][-1]
    return result | (json.loads(last) if last.startswith("{") else {})


def duration(seconds):
    return f"{seconds * 1000:.2f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


class Bench:
    def __init__(self, options):
        self.options, self.rows, self.root = options, [], options.data.resolve()
        os.environ["RSG_DATA"] = str(self.root)

    def report(self, name, ours, against, theirs, note=""):
        memory = [f"{side['memory'] / 1e9:.2f} GB" for side in (ours, theirs)]
        ratio = f"{theirs['seconds'] / ours['seconds']:.1f}x"
        self.rows.append([name, against, note, duration(ours["seconds"]), duration(theirs["seconds"]), ratio, *memory])
        print(*self.rows[-1], sep=" | ", file=sys.stderr)

    def synthetic(self, dataset, scale=1):
        return road_graphs.synthesise(dataset, self.root / f"{dataset}-{scale}", scale=scale)

    def driving_graphs(self):
        yield "synthetic ROAD", road_graphs.build_graphs("road", self.synthetic("road"))
        if self.options.real_data:
            yield "real nuScenes mini", road_graphs.build_graphs("nuscenes", self.options.real_data / "nuscenes/mini")

    def side(self, case, side, path):
        return measure(sys.executable, "-m", "eval.speed_cases", case, side, path, self.options.device)

    def against_pyg(self, name, case, path, note="", ours=("ours",)):
        sides = {side: self.side(case, side, path) for side in ("pyg", *(["compiled"] * self.options.compile))}
        best = min(sides, key=lambda side: sides[side]["seconds"])
        others = [f"{side}: {duration(result['seconds'])}" for side, result in sides.items() if side != best]
        for side in ours:
            label = name + (", dense features" if side == "ours-dense" else "")
            against = "eager PyG" if best == "pyg" else "compiled PyG"
            self.report(
                label, self.side(case, side, path), against, sides[best], "; ".join(filter(None, [*others, note]))
            )

    def build(self, dataset, source, repeats):
        results = []
        for repeat in range(repeats + 1):
            shutil.rmtree(self.root / "fresh", ignore_errors=True)
            results.append(measure(*self.build_command(dataset, source), with_children=repeat == 0))
        return {"seconds": statistics.median(r["seconds"] for r in results[1:]), "memory": results[0]["memory"]}

    def build_command(self, dataset, source):
        return [*RSG, "build-graphs", "--dataset", dataset, "--source", source, "--data", self.root / "fresh"]

    def reference_build(self, python, dataset, source):
        with tempfile.TemporaryDirectory() as scratch:
            return measure(python, "-m", "eval.reference_graphs", dataset, source, Path(scratch, "graphs.pt"))

    def training(self):
        for name, graphs in self.driving_graphs():
            floor = f"matrix products alone: {duration(self.side('training', 'floor', graphs.folder)['seconds'])}"
            self.against_pyg(f"training epoch, {name}", "training", graphs.folder, floor)

    def inference(self):
        for name, graphs in self.driving_graphs():
            self.against_pyg(f"inference, {name}", "inference", graphs.folder)

    def squirrel(self):
        if self.options.real_data:
            with tarfile.open(self.options.real_data / "benchmarks/benchmarks.tar.xz") as archive:
                archive.extractall(self.root / "benchmark-files", filter="data")
            measure(
                *RSG,
                "benchmark",
                "--dataset=squirrel",
                "--model=vanilla",
                "--epochs=1",
                "--root",
                self.root / "benchmark-files",
            )
            sides = ("ours", "ours-dense")
            self.against_pyg("full-batch step, real Squirrel", "squirrel", self.root / "benchmark-files", ours=sides)

    def live(self):
        graphs = road_graphs.build_graphs("nuscenes", self.synthetic("nuscenes", 0.01))
        for preset in ("default", "paper"):
            run = self.root / "scratch"
            shutil.rmtree(run, ignore_errors=True)
            measure(
                *RSG,
                "train",
                "--setting=nuscenes",
                "--graphs",
                graphs.folder,
                "--preset",
                preset,
                "--epochs=1",
                "--out",
                run,
            )
            ours, theirs = (self.side("live", side, run) for side in ("ours", "pyg"))
            note = f"p99: {duration(ours['p99'])} against {duration(theirs['p99'])}"
            self.report(f"live frame of 60 synthetic agents, {preset} preset, p50", ours, "eager PyG", theirs, note)

    def road(self):
        source = self.synthetic("road")
        ours = self.build("road", source, 5)
        rerun, usage = measure(*self.build_command("road", source)), measure(*RSG, "--help")
        note = f"rerun: {duration(rerun['seconds'])}; --help: {duration(usage['seconds'])}"
        theirs = self.reference_build(sys.executable, "road", source)
        self.report("JSON to shards, synthetic ROAD", ours, "json.load and a loop", theirs, note)

    def road10(self):
        small, large = (self.build("road", self.synthetic("road", scale), 3) for scale in (1, 10))
        self.report("JSON to shards, synthetic ROAD, scale 1", small, "ours at scale 10", large)

    def nuscenes(self):
        source = self.synthetic("nuscenes")
        ours = self.build("nuscenes", source, 3)
        for mode, against in (("devkit-only", "the devkit's loading"), ("nuscenes", "the devkit and a loop")):
            theirs = self.reference_build(self.options.devkit_python, mode, source)
            self.report("JSON to shards, synthetic nuScenes", ours, against, theirs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="training,inference,squirrel,live,road,road10,nuscenes")
    parser.add_argument("--data", type=Path, default=Path("data/speed"), help="needs 6 GB")
    parser.add_argument("--real-data", type=Path, default=os.environ.get("RSG_TEST_DATA"))
    parser.add_argument("--devkit-python", default=".venv-devkit/bin/python", help="a Python with the nuscenes extra")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-compile", dest="compile", action="store_false", help="leave out torch.compile")
    bench = Bench(parser.parse_args())
    for name in bench.options.only.split(","):
        getattr(bench, name)()
    header = ["Work", "Against", "Note", "Ours", "Theirs", "Ratio", "Our memory", "Their memory"]
    print(Table(f"{os.cpu_count()} cores, {bench.options.device}", header, bench.rows, 3).text())


if __name__ == "__main__":
    main()
