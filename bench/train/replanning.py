#!/usr/bin/env python3
"""Measures how well a run predicts itself and re-plans, on two ranks with one core each.

benchmarks:
  forecast   a dry run from an empty cache, and each later step's prediction, against the steps
  neighbour  a busy process takes half of a core in mid-run: --replan auto against never
  idle       200 steps with nothing else running: --replan auto against never
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import baton_side
from compare import note, positive, print_table
from machine import BenchmarkError, Machine, pinned, spread
from workloads import ROOT, WORKLOADS

Metrics = list[dict[str, Any]]

MODELS = ["gpt-mini", "llama-mini", "gpt2-124m"]
PLANS = {"chosen": [], "one stage": ["--stages", "1"], "two stages": ["--stages", "2"]}
FIRST_JUDGED_STEP = 10
NEIGHBOUR_COMES, LATER_STEPS = 4, 8


@dataclass
class Bench:
    args: argparse.Namespace
    machine: Machine
    folder: Path

    def empty_cache(self) -> None:
        shutil.rmtree(self.folder / "cache", ignore_errors=True)

    @contextmanager
    def running(self, model: str, steps: int, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
        out = self.folder / "run"
        shutil.rmtree(out, ignore_errors=True)
        job = baton_side.Job(WORKLOADS[model], self.args.models, self.folder, steps)
        command = ["mpirun", "-n", "2", "--bind-to", "core", str(self.machine.build / "baton")]
        command += ["train", *job.arguments(out), "--steps", str(steps), *flags]
        environment = self.machine.environment | baton_side.MAY_RUN_AS_ROOT
        log = self.folder / "log"
        with (
            log.open("w") as errors,
            (self.folder / "output").open("w") as output,
            subprocess.Popen(
                pinned(self.machine.cpus) + command,
                env=environment | {"BATON_CACHE": str(self.folder / "cache")},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            ) as process,
        ):
            yield process
        if process.returncode != 0:
            raise BenchmarkError(f"baton failed:\n{log.read_text()[-3000:]}")

    def metrics(self) -> Metrics:
        path = self.folder / "run" / "metrics.jsonl"
        text = path.read_text() if path.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def train(self, model: str, steps: int, *flags: str) -> Metrics:
        with self.running(model, steps, *flags):
            pass
        return self.metrics()

    def dry_run(self, model: str, steps: int, *flags: str) -> float:
        self.train(model, steps, "--dry-run", "--json", *flags)
        return float(json.loads((self.folder / "output").read_text())["predicted"]["step_seconds"])


def median_step(metrics: Metrics) -> float:
    return float(statistics.median(line["step_seconds"] for line in metrics))


def percent_off(predicted: float, measured: float) -> float:
    return 100 * abs(predicted / measured - 1)


def switches(metrics: Metrics) -> int:
    return int(metrics[-1]["plan"] - metrics[0]["plan"])


def forecast(bench: Bench) -> None:
    steps = FIRST_JUDGED_STEP + 3
    cases = [(model, plan) for model in bench.args.only or MODELS for plan in PLANS]
    runs: dict[tuple[str, str], list[tuple[float, Metrics]]] = {case: [] for case in cases}
    for _ in range(bench.args.rounds):
        for (model, plan), repeats in runs.items():
            bench.empty_cache()
            predicted = bench.dry_run(model, steps, *PLANS[plan])
            repeats.append((predicted, bench.train(model, steps, *PLANS[plan])))
            taken = " ".join(f"{line['step_seconds']:.2f}" for line in repeats[-1][1])
            note(f"{model}, {plan}: {predicted:.2f} s for {taken}")
    rows = []
    totals: dict[str, list[float]] = {}
    for (model, plan), repeats in runs.items():
        medians = [median_step(metrics[1:]) for _, metrics in repeats]
        errors = {
            "dry run": [percent_off(p, m) for (p, _), m in zip(repeats, medians, strict=True)],
            "later steps": [
                percent_off(line["predicted_step_seconds"], line["step_seconds"])
                for _, metrics in repeats
                for line in metrics[FIRST_JUDGED_STEP - 1 :]
            ],
            "between steps": [
                percent_off(earlier["step_seconds"], line["step_seconds"])
                for _, metrics in repeats
                for earlier, line in pairwise(metrics[FIRST_JUDGED_STEP - 2 :])
            ],
            "between repeats": [percent_off(max(medians), min(medians))],
        }
        for name, values in errors.items():
            totals.setdefault(name, []).extend(values)
        rows.append(
            {"model": model, "plan": plan, "step, s": spread(medians, 3)}
            | {f"{name}, %": spread(values, 1) for name, values in errors.items()}
        )
    print_table(rows)
    for name, values in totals.items():
        print(f"{name}, in %: {spread(values, 1)}")


def beside_neighbour(bench: Bench, model: str, replan: str) -> Metrics:
    with bench.running(model, bench.args.steps or 20, "--replan", replan) as job:
        while job.poll() is None and len(bench.metrics()) < NEIGHBOUR_COMES:
            time.sleep(0.1)
        # It stays in this session, as the ranks do, since Linux shares a core among sessions first.
        loop = pinned(bench.machine.cpus[1:]) + ["sh", "-c", "while :; do :; done"]
        with subprocess.Popen(loop) as busy:
            try:
                job.wait()
            finally:
                busy.kill()
    return bench.metrics()


def neighbour(bench: Bench) -> None:
    rows = []
    for model in bench.args.only or MODELS[:1]:
        gains, delays, differences = [], [], []
        for _ in range(bench.args.rounds):
            never, auto = (beside_neighbour(bench, model, replan) for replan in ("never", "auto"))
            gains.append(median_step(never[-LATER_STEPS:]) / median_step(auto[-LATER_STEPS:]))
            delays.append(sum(line["plan"] == 1 for line in auto) - NEIGHBOUR_COMES)
            pairs = zip(auto, never, strict=True)
            differences.append(max(abs(a["loss"] / b["loss"] - 1) for a, b in pairs))
            note(f"{model}: {gains[-1]:.2f} after {switches(auto)} switches")
        rows.append(
            {
                "model": model,
                f"gain in the last {LATER_STEPS} steps": spread(gains),
                "steps until the switch": spread(delays, 0),
                "largest difference in a loss": f"{max(differences):.1e}",
            }
        )
    print_table(rows)


def processor_seconds(stat: Path) -> float:
    user, system = stat.read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def time_side_threads(job: subprocess.Popen[bytes]) -> float:
    """Processor time of the ranks' threads beside the training, which is where searches run."""
    seconds = {}
    while job.poll() is None:
        with suppress(OSError):
            for pid in Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split():
                whole = processor_seconds(Path(f"/proc/{pid}/stat"))
                seconds[pid] = whole - processor_seconds(Path(f"/proc/{pid}/task/{pid}/stat"))
        with suppress(subprocess.TimeoutExpired):
            job.wait(1)
    if not seconds:
        raise BenchmarkError("the ranks are not among mpirun's children in /proc")
    return sum(seconds.values())


def idle(bench: Bench) -> None:
    rows = []
    for model in bench.args.only or MODELS[:1]:
        steps = bench.args.steps or 200
        bench.dry_run(model, steps)
        for index in range(bench.args.rounds):
            for replan in ("auto", "never")[:: 1 if index % 2 else -1]:
                began = time.monotonic()
                with bench.running(model, steps, "--replan", replan) as job:
                    beside = time_side_threads(job)
                seconds, metrics = time.monotonic() - began, bench.metrics()
                stepping = sum(line["step_seconds"] for line in metrics)
                rows.append(
                    {
                        "model": model,
                        "--replan": replan,
                        "switches": str(switches(metrics)),
                        "whole run, s": f"{seconds:.1f}",
                        "median step, s": f"{median_step(metrics):.4f}",
                        "outside steps, s": f"{seconds - stepping:.2f}",
                        "beside steps, s": f"{beside:.2f}",
                    }
                )
                note("  ".join(rows[-1].values()))
    print_table(rows)


BENCHMARKS: dict[str, Callable[[Bench], None]] = {
    benchmark.__name__: benchmark for benchmark in (forecast, neighbour, idle)
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("benchmark", choices=BENCHMARKS)
    add("--rounds", type=positive, default=3, help="default 3")
    add("--steps", type=positive, help="of each run; default 20 for neighbour, and 200 for idle")
    add("--only", action="append", choices=WORKLOADS, help="a workload; may be repeated")
    add("--models", type=Path, required=True, help="the configs in docs/public-data.md")
    add("--build", type=Path, default=ROOT / "build", help="baton's build folder")
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            machine = Machine(args.build.resolve(), 2, None)
            print(f"{machine.name}\n", flush=True)
            BENCHMARKS[args.benchmark](Bench(args, machine, Path(folder)))
    except (BenchmarkError, OSError) as error:
        note(f"replanning.py: {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
