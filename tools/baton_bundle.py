#!/usr/bin/env python3
"""Writes a baton bundle whose expected values come from an eager PyTorch module.

As a command it draws random inputs for each method of a layer-graph file:

    baton_bundle.py --model graph.json --module net.py:Net -o net.safetensors

As a module it takes the cases that you give it:

    bundle = Bundle("graph.json", net)
    bundle.add("forward", {"x": x, "label": label})
    bundle.save("net.safetensors")

It needs torch and safetensors. The module's state_dict must use the graph's weight names.
"""

import argparse
import inspect
import json
import runpy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file

Tensors = Mapping[str, torch.Tensor]


class Bundle:
    """A model, the module's present weights, and the cases added so far."""

    def __init__(
        self,
        model: str | Path | dict[str, Any],
        module: torch.nn.Module,
        sequence_length: int | None = None,
    ) -> None:
        """`model` is a layer graph or a Hugging Face config, or the path of one."""
        self.model = model if isinstance(model, dict) else json.loads(Path(model).read_bytes())
        self.module = module.eval()
        self.sequence_length = sequence_length
        self.counts: Counter[str] = Counter()
        self.tensors: dict[str, torch.Tensor] = {}
        self._store("weights", module.state_dict())

    def add(
        self,
        method: str,
        inputs: Mapping[str, torch.Tensor | int | float],
        function: Callable[..., Any] | None = None,
        *,
        lengths: Sequence[int] | None = None,
        gradients: bool = True,
        output_gradients: Tensors | None = None,
    ) -> None:
        """Runs `function`, by default the module's method of that name, on the inputs.

        Tensors have their samples first, and ragged ones are padded beyond `lengths`. The function
        returns the method's outputs in order and then its loss, or a dict of them by name with the
        loss under "loss". Gradients are those of the loss, plus those that `output_gradients` seed.
        """
        results = self._by_name(method, (function or getattr(self.module, method))(**inputs))
        case = f"cases/{method}/{self.counts[method]}"
        self.counts[method] += 1
        loss = results.pop("loss", None)
        self._store(f"{case}/inputs", {name: torch.as_tensor(x) for name, x in inputs.items()})
        self._store(f"{case}/outputs", results)
        if lengths is not None:
            self._store(case, {"lengths": torch.tensor(lengths)})
        if loss is not None:
            self._store(case, {"loss": loss})

        seeds = output_gradients or {}
        terms = [(results[name] * seed).sum() for name, seed in seeds.items()]
        total = sum(terms, torch.zeros(()) if loss is None else loss)
        if gradients and total.requires_grad:
            trained = {name: p for name, p in self.module.named_parameters() if p.requires_grad}
            found = torch.autograd.grad(total, list(trained.values()), allow_unused=True)
            self._store(f"{case}/output_gradients", seeds)
            self._store(
                f"{case}/gradients",
                {name: g for name, g in zip(trained, found, strict=True) if g is not None},
            )

    def save(self, path: str | Path) -> None:
        metadata = {
            "format": "baton-bundle",
            "version": "1",
            "made_by": f"PyTorch {torch.__version__}",
            "model": json.dumps(self.model, separators=(",", ":")),
        }
        if self.sequence_length:
            metadata["sequence_length"] = str(self.sequence_length)
        save_file(self.tensors, str(path), metadata)

    def _by_name(self, method: str, result: Any) -> dict[str, torch.Tensor]:
        if isinstance(result, Mapping):
            return dict(result)
        entry = self.model.get("methods", {}).get(method)
        if entry is None:
            raise ValueError(f'"methods" in the graph lacks {method!r}, so it must return a dict')
        names = entry.get("outputs", []) + (["loss"] if entry.get("losses") else [])
        values = [result] if isinstance(result, torch.Tensor) else list(result)
        if len(values) != len(names):
            raise ValueError(f"{method} returned {len(values)} tensors; the graph has {names}")
        return dict(zip(names, values, strict=True))

    def _store(self, folder: str, tensors: Tensors) -> None:
        for name, tensor in tensors.items():
            dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
            copy = tensor.detach().to("cpu", dtype, copy=True)
            self.tensors[f"{folder}/{name}"] = copy.contiguous()


def draw_input(entry: dict[str, Any], samples: int, limits: dict[str, int]) -> torch.Tensor:
    shape = [samples, *entry.get("shape", [])]
    if entry.get("dtype") == "int32":
        return torch.randint(limits.get(entry["name"], 10), shape)
    return torch.randn(shape)


def add_random_cases(bundle: Bundle, count: int, samples: int, limits: dict[str, int]) -> None:
    """A method gets the graph's inputs that its parameters name; even cases use the defaults."""
    for method in bundle.model.get("methods", ["forward"]):
        parameters = inspect.signature(getattr(bundle.module, method)).parameters
        for case in range(count):
            inputs = {
                entry["name"]: draw_input(entry, samples, limits)
                for entry in bundle.model["inputs"]
                if entry["name"] in parameters and (case % 2 or "default" not in entry)
            }
            bundle.add(method, inputs, gradients=case == 0)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", required=True, help="a layer-graph file")
    parser.add_argument(
        "--module", required=True, metavar="FILE:NAME", help="what to call to get the module"
    )
    parser.add_argument("--count", type=int, default=3, help="cases for each method (3)")
    parser.add_argument("--samples", type=int, default=4, help="samples in each case (4)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--limit",
        action="append",
        default=[],
        metavar="INPUT=N",
        help="draw an int32 input from 0 to N - 1 (10)",
    )
    parser.add_argument("-o", "--output", required=True)
    args = parser.parse_args()

    file, _, name = args.module.rpartition(":")
    try:
        limits = {key: int(n) for key, n in (limit.split("=") for limit in args.limit)}
    except ValueError:
        parser.error("--limit takes INPUT=N")
    if not Path(file).is_file() or not Path(args.model).is_file():
        parser.error("--model must be a file, and --module FILE:NAME")
    definitions = runpy.run_path(file)
    if name not in definitions:
        parser.error(f"{file} does not define {name}")

    torch.manual_seed(args.seed)
    bundle = Bundle(args.model, definitions[name]())
    add_random_cases(bundle, args.count, args.samples, limits)
    bundle.save(args.output)
    print(f"{args.output}: {bundle.counts.total()} cases")


if __name__ == "__main__":
    main()
