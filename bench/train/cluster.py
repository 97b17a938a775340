#!/usr/bin/env python3
"""Measures the runtime on two hosts of tools/testbed, with one core each.

  links       gpt2-124m on slow links, against shared memory and against PyTorch on those links
  precision   a data-parallel step at 100 Mb/s, in mixed precision against float32
  prediction  predicted against measured step time and memory, over models, plans and links
  straggler   one rank at half speed: the plan that baton finds against the even split
  saving      what a checkpoint and a second start cost, for gpt2-124m

Only `links` needs a Python with torch and transformers.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import baton_side
import pytorch_side
from compare import PRECISIONS, note, positive, print_table
from machine import BenchmarkError, Machine, pinned, spread
from workloads import ROOT, WORKLOADS, Workload

SHARED_MEMORY = "shared memory"
FIRST_HOST = "10.77.0.1"
PLANS = {
    "baton's choice": [],
    "data parallel": ["--stages", "1"],
    "2 stages, 1F1B": ["--stages", "2", "--schedule", "1f1b"],
    "4 stages, ZB-V": ["--stages", "4", "--schedule", "zbv"],
}


@dataclass
class Bench:
    args: argparse.Namespace
    machine: Machine
    folder: Path

    def launch(self, link: str, command: list[str], **variables: str) -> str:
        launcher = ["mpirun", "-n", "2", "--bind-to", "core"]
        if link != SHARED_MEMORY:
            launcher = [str(ROOT / "tools" / "testbed"), "--rate", link, "--"]
        environment = self.machine.environment | baton_side.MAY_RUN_AS_ROOT | variables
        result = subprocess.run(
            pinned(self.machine.cpus) + launcher + command,
            env=environment | {"BATON_CACHE": str(self.folder / "cache")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if result.returncode != 0:
            raise BenchmarkError(f"{command[0]} failed:\n{result.stderr[-3000:]}")
        return result.stdout

    def train(self, workload: Workload, link: str, *flags: str) -> dict[str, Any]:
        """The run's summary, with its plan under "plan"."""
        job = baton_side.Job(workload, self.args.models, self.folder, self.args.steps)
        with tempfile.TemporaryDirectory() as out:
            command = [str(self.machine.build / "baton"), "train", *job.arguments(Path(out))]
            text = self.launch(link, [*command, "--json", "--checkpoint-every", "0", *flags])
            summary: dict[str, Any] = json.loads(text)
            return summary | {"plan": json.loads((Path(out) / "plan.json").read_text())}

    def pytorch(self, workload: Workload, link: str, script: str, *flags: str) -> float:
        model = workload.write_model(self.args.models, self.folder / workload.name / "model")
        command = [sys.executable, str(Path(__file__).with_name(script)), f"--model={model}"]
        command += [f"--seq-len={workload.sequence}", f"--global-batch={workload.batch}"]
        command += ["--warm-up=1", *flags]
        network = {"MASTER_ADDR": FIRST_HOST, "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "eth0"}
        text = self.launch(link, command, **network, **pytorch_side.tuned_environment())
        # Both ranks report, and mpirun may join their lines.
        report, _ = json.JSONDecoder().raw_decode(text)
        return float(statistics.median(report["step_seconds"]))


def outline(plan: dict[str, Any]) -> str:
    stages = " ".join(
        f"{len(stage['nodes'])}@{'+'.join(map(str, stage['devices']))}" for stage in plan["stages"]
    )
    return f"{stages}, micro-batch {plan['micro_batch']}"


def links(bench: Bench) -> None:
    workload, rates = WORKLOADS["gpt2-124m"], ["1gbit", "100mbit"]
    peers = {
        "DDP": ["pytorch_worker.py", f"--micro-batch={workload.batch // 2}", "--steps=1"],
        "pipelining 1F1B": [
            "pytorch_pipeline.py",
            "--schedule=1f1b",
            "--micro-batch=1",
            "--steps=2",
        ],
        "pipelining ZB-V": [
            "pytorch_pipeline.py",
            "--schedule=zbv",
            "--micro-batch=1",
            "--steps=2",
        ],
    }
    peers = {} if bench.args.no_pytorch else peers
    ours: dict[str, list[float]] = {link: [] for link in [SHARED_MEMORY, *rates]}
    ratios: dict[tuple[str, str], list[float]] = {(link, p): [] for link in rates for p in peers}
    plans = {}
    for _ in range(bench.args.rounds):
        for link, seconds in ours.items():
            summary = bench.train(workload, link)
            seconds.append(summary["step_seconds"])
            plans[link] = outline(summary["plan"])
            note(f"{link}: {workload.tokens / seconds[-1]:.0f} tokens/s; {plans[link]}")
            for name, command in peers.items() if link in rates else []:
                theirs = bench.pytorch(workload, link, *command)
                ratios[link, name].append(theirs / seconds[-1])
                note(f"  {name}: {workload.tokens / theirs:.0f} tokens/s")
    print_table(
        [
            {
                "link": link,
                "tokens/s": spread([workload.tokens / s for s in seconds], 0),
                "% of shared memory": spread(
                    [100 * a / b for a, b in zip(ours[SHARED_MEMORY], seconds, strict=True)], 0
                ),
                **{f"x {p}": spread(ratios[link, p]) if link in rates else "" for p in peers},
                "nodes@ranks": plans[link],
            }
            for link, seconds in ours.items()
        ]
    )


def precision(bench: Bench) -> None:
    workload = WORKLOADS["gpt-mini"]
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in PRECISIONS}
    for _ in range(bench.args.rounds):
        for name, summaries in runs.items():
            summaries.append(bench.train(workload, "100mbit", "--stages", "1", "--precision", name))
            note(f"{name}: {summaries[-1]['step_seconds']:.2f} s")
    print_table(
        [
            {
                "precision": name,
                "step, s": spread([run["step_seconds"] for run in summaries]),
                "predicted": spread([run["predicted_step_seconds"] for run in summaries]),
                "nodes@ranks": outline(summaries[-1]["plan"]),
            }
            for name, summaries in runs.items()
        ]
    )
    pairs = zip(runs["mixed"], runs["float32"], strict=True)
    shares = [100 * mixed["step_seconds"] / plain["step_seconds"] for mixed, plain in pairs]
    print(f"A mixed step, in % of float32's: {spread(shares, 0)}")


def prediction(bench: Bench) -> None:
    grid = [
        (WORKLOADS["gpt-mini"].resized(256, 8), [SHARED_MEMORY, "1gbit", "300mbit"]),
        (WORKLOADS["llama-mini"].resized(128, 8), [SHARED_MEMORY, "1gbit"]),
        (WORKLOADS["gpt2-124m-lora"], ["1gbit"]),
    ]
    rows, regrets, noise = [], [], []
    errors: list[float] = []
    memory_errors: list[float] = []
    for workload, rates in grid:
        for link in rates:
            runs: dict[str, list[dict[str, Any]]] = {name: [] for name in PLANS}
            for _ in range(bench.args.rounds):
                for name, flags in PLANS.items():
                    runs[name].append(bench.train(workload, link, *flags))
            times = {name: [run["step_seconds"] for run in runs[name]] for name in PLANS}
            medians = [statistics.median(seconds) for seconds in times.values()]
            regrets.append(100 * (medians[0] / min(medians) - 1))
            for name, seconds in times.items():
                noise.append(100 * (max(seconds) / min(seconds) - 1))
                error = [
                    100 * (run["predicted_step_seconds"] / run["step_seconds"] - 1)
                    for run in runs[name]
                ]
                memory = [
                    100 * (rank["predicted_peak_memory_bytes"] / rank["peak_memory_bytes"] - 1)
                    for run in runs[name]
                    for rank in run["ranks"]
                ]
                errors += map(abs, error)
                memory_errors += map(abs, memory)
                rows.append(
                    {
                        "workload": workload.name,
                        "link": link,
                        "plan": name,
                        "step, s": spread(seconds, 3),
                        "time error, %": f"{statistics.median(error):+.1f}",
                        "worst memory error, %": f"{max(memory, key=abs):+.1f}",
                        "nodes@ranks": outline(runs[name][-1]["plan"]),
                    }
                )
                note("  ".join(rows[-1].values()))
    print_table(rows)
    print(f"Error of the step time over {len(errors)} runs, in %: {spread(errors, 1)}")
    print(f"Error of each rank's peak memory, in %: {spread(memory_errors, 1)}")
    print(f"baton's choice over the fastest plan measured, in %: {spread(regrets, 1)}")
    print(f"Slowest over fastest repeat of one run, in %: {spread(noise, 1)}")


def straggler(bench: Bench) -> None:
    workload, even_plan = WORKLOADS["gpt-mini"], bench.folder / "even.json"
    even_plan.write_text(json.dumps(bench.train(workload, SHARED_MEMORY)["plan"]))
    # A busy loop takes half of the second core. It stays in this session, as the ranks do, since
    # Linux shares a core out among sessions first.
    hog = subprocess.Popen(pinned(bench.machine.cpus[1:]) + ["sh", "-c", "while :; do :; done"])
    try:
        pairs = [
            (
                bench.train(workload, SHARED_MEMORY, "--plan", str(even_plan)),
                bench.train(workload, SHARED_MEMORY),
            )
            for _ in range(bench.args.rounds)
        ]
    finally:
        hog.kill()
        hog.wait()
    print_table(
        [
            {
                "plan": name,
                "tokens/s": spread([workload.tokens / run["step_seconds"] for run in runs], 0),
                "passes a rank": str([len(program) for program in runs[-1]["plan"]["programs"]]),
                "named as straggler": str(runs[-1]["straggler"]),
                "nodes@ranks": outline(runs[-1]["plan"]),
            }
            for name, runs in zip(("even", "baton's choice"), zip(*pairs, strict=True), strict=True)
        ]
    )
    print(f"Speedup: {spread([a['step_seconds'] / b['step_seconds'] for a, b in pairs])}")


def saving(bench: Bench) -> None:
    def whole_run(steps: int, every: int) -> tuple[float, dict[str, Any]]:
        began = time.monotonic()
        flags = "--steps", str(steps), "--checkpoint-every", str(every)
        summary = bench.train(WORKLOADS["gpt2-124m"], SHARED_MEMORY, *flags)
        return time.monotonic() - began, summary

    costs, waits, starts = [], [], []
    whole_run(1, 0)  # fills the cache
    for _ in range(bench.args.rounds):
        # Both save after step 11, and the first also after steps 3, 6 and 9.
        (often, saved), (once, plain) = whole_run(11, 3), whole_run(11, 11)
        costs.append((often - once) / 3)
        waits.append((saved["save_seconds"] - plain["save_seconds"]) / 3)
        seconds, plain = whole_run(1, 0)
        starts.append(seconds - plain["step_seconds"] - plain["save_seconds"])
    print(f"A checkpoint lengthens the run by, in seconds: {spread(costs)}")
    print(f"The training waits for it, in seconds: {spread(waits)}")
    print(f"A second start, with launching and exiting, in seconds: {spread(starts)}")


BENCHMARKS: dict[str, Callable[[Bench], None]] = {
    benchmark.__name__: benchmark for benchmark in (links, precision, prediction, straggler, saving)
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("benchmark", choices=BENCHMARKS)
    add("--rounds", type=positive, default=3, help="default 3")
    add("--steps", type=positive, default=3, help="timed steps in each of baton's runs; default 3")
    add("--no-pytorch", action="store_true", help="measure baton alone")
    add("--models", type=Path, required=True, help="the configs in docs/public-data.md")
    add("--build", type=Path, default=ROOT / "build", help="baton's build folder")
    args = parser.parse_args()
    if not args.models.is_dir():
        note(f"--models: {args.models} is not a folder")
        return 2
    try:
        with tempfile.TemporaryDirectory() as folder:
            machine = Machine(args.build.resolve(), 2, None)
            print(f"{machine.name}\n", flush=True)
            BENCHMARKS[args.benchmark](Bench(args, machine, Path(folder)))
    except (BenchmarkError, OSError) as error:
        note(f"cluster.py: {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
