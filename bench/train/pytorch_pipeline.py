"""Trains a GPT-2 config on two mpirun ranks with torch.distributed.pipelining; prints step times.

The head is not tied to the embedding, which spares PyTorch the sync of the largest weight. Blocks
are divided so that both ranks have about the same FLOPs.
"""

import argparse
import json
import time
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.pipelining as pipelining
from pytorch_worker import join_ranks, load_model
from workloads import LEARNING_RATE


class Part(torch.nn.Module):
    def __init__(self, model: Any, blocks: range, first: bool, last: bool) -> None:
        super().__init__()
        body = model.transformer
        self.tables = torch.nn.ModuleList([body.wte, body.wpe] if first else [])
        self.blocks = torch.nn.ModuleList(body.h[i] for i in blocks)
        head = torch.nn.Linear(model.config.n_embd, model.config.vocab_size, bias=False)
        self.ending = torch.nn.Sequential(*([body.ln_f, head] if last else []))

    def forward(self, x: torch.Tensor) -> Any:
        if self.tables:
            x = self.tables[0](x) + self.tables[1](torch.arange(x.shape[1]))
        for block in self.blocks:
            out = block(x)
            x = out[0] if isinstance(out, tuple) else out
        return self.ending(x)


def cut(config: Any, schedule: str) -> list[int]:
    """The first block of each stage, and the end."""
    head = config.vocab_size / (12 * config.n_embd)  # in blocks
    beside_head = max(round((config.n_layer - head) / 2), 1)
    if schedule == "1f1b":
        return [0, config.n_layer - beside_head, config.n_layer]
    return [0, beside_head, (beside_head + config.n_layer) // 2, config.n_layer, config.n_layer]


def loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--schedule", choices=["1f1b", "zbv"], required=True)
    for flag in ("--seq-len", "--global-batch", "--micro-batch", "--steps", "--warm-up"):
        parser.add_argument(flag, type=int, required=True)
    args = parser.parse_args()

    torch.set_num_threads(1)
    rank, _ = join_ranks()
    model = load_model(args.model).train()
    bounds = cut(model.config, args.schedule)
    count = len(bounds) - 1
    stages = [
        pipelining.PipelineStage(
            Part(model, range(bounds[i], bounds[i + 1]), i == 0, i == count - 1),
            i,
            count,
            torch.device("cpu"),
        )
        for i in ([rank] if count == 2 else [rank, count - 1 - rank])
    ]
    batches = args.global_batch // args.micro_batch
    schedule: Any = (
        pipelining.Schedule1F1B(stages[0], batches, loss_fn=loss)
        if count == 2
        else pipelining.ScheduleZBVZeroBubble(list(stages), batches, loss_fn=loss)
    )
    weights = [weight for stage in stages for weight in stage.submod.parameters()]
    optimizer = torch.optim.AdamW(weights, lr=LEARNING_RATE, fused=True)

    seconds = []
    for _ in range(args.warm_up + args.steps):
        ids = torch.randint(model.config.vocab_size, (args.global_batch, args.seq_len))
        start = time.perf_counter()
        schedule.step(*([ids] if rank == 0 else []), target=ids, return_outputs=False)
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        dist.barrier()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"step_seconds": seconds[args.warm_up :]}), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
