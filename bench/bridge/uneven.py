"""A model with uneven layers on two gloo ranks: baton's plan against the even split.

usage: uneven.py [--baton build/baton] [--rounds 15]

It profiles, plans and exports, then trains both pipelines in alternating rounds. The even split is
PyTorch's own: half of the layers on each rank under Schedule1F1B. Each loss is checked against one
process. It exits with 1 if a loss differs or the plan is not the faster.
"""

import argparse
import copy
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import baton_torch
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

RANKS, GLOBAL_BATCH, MICRO_BATCH, TOKENS, WIDTH = 2, 16, 2, 64, 256
HIDDEN_WIDTHS = (256, 256, 256, 512, 512, 1024, 2048, 2048)
Step = Callable[[], float]


class Block(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, hidden)
        self.down = nn.Linear(hidden, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        update: Tensor = self.down(nn.functional.gelu(self.up(self.norm(x))))
        return x + update


def build() -> tuple[nn.Sequential, Tensor, Tensor]:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    inputs, target = torch.randn(2, GLOBAL_BATCH, TOKENS, WIDTH)
    return nn.Sequential(*map(Block, HIDDEN_WIDTHS)), inputs, target


def plan(baton: Path, folder: Path) -> None:
    model, inputs, target = build()
    baton_torch.profile(
        model, inputs, target=target, loss_fn=nn.MSELoss(), batch_sizes=[MICRO_BATCH]
    ).save(folder / "profile.json")
    commands = (
        f"plan profile.json --devices-per-host {RANKS} --intra-bandwidth 2GB/s --latency 200us "
        f"--global-batch {GLOBAL_BATCH} --micro-batch {MICRO_BATCH} --straight --stages {RANKS} "
        "--target torch -o plan.json",
        "export plan.json --to torch -o torch.json",
    )
    for command in commands:
        subprocess.run([baton, *command.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def with_update(backward: Step, parameters: list[nn.Parameter]) -> Step:
    optimizer = torch.optim.SGD(parameters, lr=0.05)

    def step() -> float:
        optimizer.zero_grad()
        loss = backward()
        optimizer.step()
        return loss

    return step


def one_process(model: nn.Module, inputs: Tensor, target: Tensor) -> Step:
    def backward() -> float:
        loss = nn.functional.mse_loss(model(inputs), target)
        torch.autograd.backward(loss)
        return loss.item()

    return with_update(backward, list(model.parameters()))


def even_split(model: nn.Sequential, inputs: Tensor, target: Tensor) -> Step:
    rank, each = dist.get_rank(), len(model) // RANKS
    layers = model[rank * each : (rank + 1) * each]
    stage = PipelineStage(layers, rank, RANKS, inputs.device)
    schedule = Schedule1F1B(stage, GLOBAL_BATCH // MICRO_BATCH, loss_fn=nn.MSELoss())

    def backward() -> float:
        losses: list[Tensor] = []
        schedule.step(inputs, target=target, losses=losses, return_outputs=False)
        mean = torch.stack(losses).detach().mean() if losses else torch.zeros(())
        dist.all_reduce(mean)
        return mean.item()

    return with_update(backward, list(layers.parameters()))


def planned(model: nn.Module, inputs: Tensor, target: Tensor, folder: Path) -> Step:
    pipeline = baton_torch.Pipeline(model, folder, inputs, loss_fn=nn.MSELoss())
    return with_update(lambda: pipeline.step(inputs, target=target), list(pipeline.parameters()))


def train(rank: int, folder: Path, rounds: int) -> None:
    dist.init_process_group("gloo", f"file://{folder}/ranks", rank=rank, world_size=RANKS)
    model, inputs, target = build()
    steps = {
        "one process": one_process(copy.deepcopy(model), inputs, target),
        "even split": even_split(copy.deepcopy(model), inputs, target),
        "baton": planned(model, inputs, target, folder),
    }
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in steps}
    for _ in range(rounds + 1):
        for name, step in steps.items():
            dist.barrier()
            start = time.perf_counter()
            loss = step() if rank == 0 or name != "one process" else 0.0
            results[name].append((loss, time.perf_counter() - start))
    if rank == 0:
        (folder / "results.json").write_text(json.dumps(results))
    dist.destroy_process_group()


def judge(folder: Path) -> bool:
    results = json.loads((folder / "results.json").read_text())
    chosen = json.loads((folder / "plan.json").read_text())
    sizes = [sum(name.isdecimal() for name in stage["nodes"]) for stage in chosen["stages"]]
    print(f"plan: {sizes} blocks, {chosen['schedule']}, ", end="")
    print(f"{1e3 * chosen['predicted']['step_seconds']:.0f} ms predicted")
    medians, worst = {}, 0.0
    for name, rows in results.items():
        seconds = [row[1] for row in rows[1:]]  # the first step sets the pipeline up
        medians[name] = statistics.median(seconds)
        pairs = zip(rows, results["one process"], strict=True)
        error = max(abs(row[0] / alone[0] - 1) for row, alone in pairs)
        worst = max(worst, error)
        print(
            f"{name:12} {1e3 * medians[name]:6.0f} ms ({1e3 * min(seconds):.0f} to "
            f"{1e3 * max(seconds):.0f})  last loss {rows[-1][0]:.6f}, off by at most {error:.1e}"
        )
    gain: float = medians["even split"] / medians["baton"]
    print(f"baton's plan is {gain:.2f} times as fast as the even split")
    return worst < 1e-5 and gain > 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baton", type=Path, default=Path(__file__).parents[2] / "build/baton")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        plan(options.baton.resolve(), folder)
        context = torch.multiprocessing.get_context("spawn")
        ranks = [
            context.Process(target=train, args=(r, folder, options.rounds)) for r in range(RANKS)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        return 0 if not any(process.exitcode for process in ranks) and judge(folder) else 1


if __name__ == "__main__":
    raise SystemExit(main())
