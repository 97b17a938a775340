"""Trains the CNN of examples/fashion-mnist with PyTorch, as one of `pytorch_side.Workers`."""

import argparse
import gzip
import json
import os
import resource
import sys
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F

WARM_UP_STEPS = 10


class Net(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = torch.nn.Conv2d(1, 16, 3, padding=1)
        self.conv2 = torch.nn.Conv2d(16, 16, 3, padding=1)
        self.conv3 = torch.nn.Conv2d(16, 16, 3, padding=1)
        self.hidden = torch.nn.Linear(16 * 7 * 7, 128)
        self.logits = torch.nn.Linear(128, 10)

    def forward(self, image: torch.Tensor, label: torch.Tensor) -> dict[str, torch.Tensor]:
        features = F.max_pool2d(self.conv1(image * 0.0078125), 2).relu_()
        skip = self.conv3(self.conv2(features).relu_()).add_(features)
        logits = self.logits(self.hidden(F.max_pool2d(skip, 2).relu_().flatten(1)).relu_())
        return {"logits": logits, "loss": F.cross_entropy(logits, label)}


def read_idx(path: Path, header_bytes: int) -> torch.Tensor:
    values = bytearray(gzip.decompress(path.read_bytes()))
    return torch.frombuffer(values, dtype=torch.uint8, offset=header_bytes)


class Trainer:
    def __init__(self, args: argparse.Namespace, ranks: int) -> None:
        self.images = read_idx(args.data / "train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28)
        self.labels = read_idx(args.data / "train-labels-idx1-ubyte.gz", 8).long()
        self.layout = torch.channels_last if args.channels_last else torch.contiguous_format
        self.samples = args.global_batch // ranks
        self.net: Any = Net()
        self.net.to(memory_format=self.layout)
        self.optimizer = torch.optim.Adam(self.net.parameters(), lr=args.lr, fused=True)
        if args.compile:
            self.net.compile(dynamic=False)
        if ranks > 1:
            self.net = torch.nn.parallel.DistributedDataParallel(
                self.net, gradient_as_bucket_view=True
            )

    def step(self) -> float:
        """Returns the seconds that it took."""
        chosen = torch.randint(len(self.labels), (self.samples,))
        start = time.perf_counter()
        images = self.images[chosen].to(torch.float32, memory_format=self.layout)
        self.net(images, self.labels[chosen])["loss"].backward()
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=True)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--global-batch", type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    ranks = int(os.environ.get("WORLD_SIZE", "1"))
    if ranks > 1:
        dist.init_process_group("gloo")
    trainer = Trainer(args, ranks)
    for _ in range(WARM_UP_STEPS):
        trainer.step()
    for steps in sys.stdin:
        seconds = [trainer.step() for _ in range(int(steps))]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(json.dumps({"step_seconds": seconds, "peak_bytes": peak}), flush=True)


if __name__ == "__main__":
    main()
