"""Sets the sum of a profile's nodes beside the whole model's forward and backward pass.

usage: profile_accuracy.py [--device cuda] [--dtype bfloat16] [--seq-len T] [--batch N] MODEL...

A model is a Hugging Face folder or name, or torchvision:NAME. It must fit the device.
"""

import argparse
import importlib
from collections.abc import Callable
from typing import Any

import baton_torch
import torch
from baton_torch.huggingface import causal_lm_loss
from baton_torch.measure import Stopwatch
from torch import Tensor, nn

Job = tuple[nn.Module, Tensor, Tensor, Callable[[Any, Tensor], Tensor]]
PASSES = ("forward_seconds", "backward_input_seconds", "backward_weight_seconds")


def build(name: str, batch: int, seq_len: int, dtype: torch.dtype) -> Job:
    if name.startswith("torchvision:"):
        model = importlib.import_module("torchvision.models").get_model(name.partition(":")[2])
        images = torch.randn(batch, 3, 224, 224, dtype=dtype)
        return model.to(dtype), images, torch.randint(1000, (batch,)), nn.CrossEntropyLoss()
    transformers = importlib.import_module("transformers")
    config = transformers.AutoConfig.from_pretrained(name, use_cache=False)
    ids = torch.randint(config.vocab_size, (batch, seq_len))
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    return model.train(), ids, ids.clone(), causal_lm_loss


def compare(name: str, job: Job, device: torch.device) -> None:
    model, inputs, target, loss_fn = job
    nodes = baton_torch.profile(model, inputs, target=target, loss_fn=loss_fn).data["nodes"]
    summed = sum(node[key][0] for node in nodes for key in PASSES)

    watch = Stopwatch(device, budget_seconds=2)
    whole = watch.medians(lambda: (watch.once(lambda: loss_fn(model(inputs), target).backward()),))
    line = f"{name}: {len(nodes)} nodes sum to {1e3 * summed:.1f} ms; whole {1e3 * whole[0]:.1f} ms"
    if device.type == "cuda":
        before = torch.cuda.memory_allocated()
        loss = loss_fn(model(inputs), target)
        held = torch.cuda.memory_allocated() - before
        del loss
        saved = sum(node["saved_bytes"][0] for node in nodes)
        line += f"; saved {saved / 2**30:.2f} GiB, really {held / 2**30:.2f} GiB"
    print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--seq-len", type=int, default=256)
    parser.add_argument("--batch", type=int, default=1)
    options = parser.parse_args()
    for name in options.models:
        with options.device:
            job = build(name, options.batch, options.seq_len, getattr(torch, options.dtype))
        compare(name, job, options.device)


if __name__ == "__main__":
    main()
