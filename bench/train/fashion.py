#!/usr/bin/env python3
"""Times an epoch of examples/fashion-mnist on two cores, beside PyTorch, in interleaved pairs.

baton runs the example's plan of two stages. PyTorch runs the same network, batch and optimizer in
the fastest of the set-ups tried: threads or DDP, either memory layout, eager or compiled. On both
sides an epoch is the median step times the steps in an epoch, so start-up is left out.
Run it with a Python that has torch.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path

from baton_side import run_baton
from machine import BenchmarkError, Machine, spread
from pytorch_side import Workers
from workloads import ROOT

EXAMPLE = ROOT / "examples" / "fashion-mnist"
BATCH = json.loads((EXAMPLE / "plan.json").read_text())["global_batch"]
EPOCH_STEPS = math.ceil(60000 / BATCH)
LEARNING_RATE = 0.004
TRIAL_STEPS = 50
SETUPS = [
    f"{spread_by}{layout}{mode}"
    for spread_by in ("threads", "ddp")
    for layout in ("", "+channels-last")
    for mode in ("", "+compile")
]


def start_pytorch(machine: Machine, data: Path, setup: str) -> Workers:
    spread_by, *switches = setup.split("+")
    command = [sys.executable, str(Path(__file__).with_name("fashion_worker.py"))]
    command += [f"--data={data}", f"--global-batch={BATCH}", f"--lr={LEARNING_RATE}"]
    return Workers(machine, spread_by == "ddp", command + [f"--{name}" for name in switches])


def try_pytorch(machine: Machine, data: Path, setup: str) -> float:
    with start_pytorch(machine, data, setup) as workers:
        seconds = EPOCH_STEPS * workers.measure(TRIAL_STEPS).step_seconds
    print(f"  PyTorch {setup}: {seconds:.2f} s an epoch", file=sys.stderr)
    return seconds


def time_baton(machine: Machine, data: Path, steps: int) -> float:
    files = f"image={data}/train-images-idx3-ubyte.gz,label={data}/train-labels-idx1-ubyte.gz"
    with tempfile.TemporaryDirectory() as out:
        arguments = ["train", f"--model={EXAMPLE}/model.json", f"--plan={EXAMPLE}/plan.json"]
        arguments += [f"--data={files}", f"--out={out}/run", f"--global-batch={BATCH}"]
        arguments += [f"--steps={steps}", "--optimizer=adam", f"--lr={LEARNING_RATE}"]
        run_baton(machine, [[cpu] for cpu in machine.cpus], arguments)
        lines = Path(out, "run", "metrics.jsonl").read_text().splitlines()
    return EPOCH_STEPS * statistics.median(float(json.loads(x)["step_seconds"]) for x in lines)


def race(args: argparse.Namespace) -> None:
    machine = Machine(args.build, 2, args.kernels)
    setups = args.setup or SETUPS
    best = setups[0]
    if len(setups) > 1:
        best = min(setups, key=lambda setup: try_pytorch(machine, args.data, setup))
    ours, theirs = [], []
    with start_pytorch(machine, args.data, best) as workers:
        workers.wait_until_warm()
        for _ in range(args.pairs):
            ours.append(time_baton(machine, args.data, args.steps))
            theirs.append(EPOCH_STEPS * workers.measure(args.steps).step_seconds)
    print(f"{machine.name}; the median of {args.pairs} pairs, and the range")
    print(f"baton, 2 stages: {spread(ours)} s an epoch")
    print(f"PyTorch, {best}: {spread(theirs)} s an epoch")
    print(f"ratio: {spread([b / a for a, b in zip(ours, theirs, strict=True)])}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--kernels", choices=["avx2"], help="hold both sides to this set")
    parser.add_argument("--setup", choices=SETUPS, action="append", help="try only these")
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--steps", type=int, default=EPOCH_STEPS, help="in each timing")
    args = parser.parse_args()
    if not args.data.is_dir():
        print(f"skipped: needs Debian's dataset-fashion-mnist in {args.data}")
        return
    try:
        race(args)
    except BenchmarkError as error:
        sys.exit(f"fashion.py: {error}")


if __name__ == "__main__":
    main()
