"""Turning traces of a model into a baton profile."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .measure import Cost, Stopwatch, measure_update
from .tensors import map_tensors, size_of, tensors_in
from .tracer import Node, Tracer


@dataclass
class Profile:
    """A profile file's content."""

    data: dict[str, Any]

    def save(self, path: str | os.PathLike[str]) -> None:
        head = {key: value for key, value in self.data.items() if key != "nodes"}
        nodes = ",\n".join(f"    {json.dumps(node)}" for node in self.data["nodes"])
        members = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in head.items()]
        with open(path, "w", encoding="utf-8") as file:
            file.write("{\n" + ",\n".join([*members, f'  "nodes": [\n{nodes}\n  ]']) + "\n}\n")


def _readers(nodes: list[Node]) -> dict[Node, list[Node]]:
    readers: dict[Node, list[Node]] = {node: [] for node in nodes}
    for node in nodes:
        for source in node.inputs:
            readers[source].append(node)
    return readers


def _drop_unused_operations(nodes: list[Node], results: set[Node]) -> list[Node]:
    used = set(results)
    for node in reversed(nodes):
        if node in used or node.is_module:
            used.update([node, *node.inputs])
    return [node for node in nodes if node in used]


def _merge_operations(nodes: list[Node]) -> list[Node]:
    """Folds an operation into its only reader, where that is an operation too."""
    readers = _readers(nodes)
    kept = []
    for node in nodes:
        is_operation = not node.is_module and not node.is_input
        if not is_operation or len(readers[node]) != 1 or readers[node][0].is_module:
            kept.append(node)
            continue
        reader = readers[node][0]
        reader.inputs = list(dict.fromkeys(node.inputs + reader.inputs))
        reader.inputs.remove(node)
        reader.parameters = tensors_in(node.parameters + reader.parameters)
        reader.cost = reader.cost + node.cost
    return kept


def _number_repeats(nodes: list[Node]) -> None:
    counts = Counter(node.name for node in nodes)
    seen: Counter[str] = Counter()
    for node in nodes:
        name = node.name
        if counts[name] > 1:
            node.name = f"{name}@{seen[name]}"
            seen[name] += 1


def _trace(
    tracer: Tracer,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    target: Any,
    loss_fn: Callable[..., Tensor] | None,
) -> list[Node]:
    for name, value in [*enumerate(args), *kwargs.items()]:
        tracer.add_input(f":input.{name}", value)
    result = tracer.run_model(args, kwargs)
    if loss_fn is not None:
        tracer.add_input(":target", target)
        result = tracer.run_loss(loss_fn, result, target)
    results = {tracer.producers[x] for x in tensors_in(result) if x in tracer.producers}
    nodes = _merge_operations(_drop_unused_operations(tracer.nodes, results or set(tracer.nodes)))
    _number_repeats(nodes)
    return nodes


def _with_batch(value: Any, given: int, wanted: int) -> Any:
    """A copy with `wanted` samples. Tensors with another first dimension are not batched."""

    def resize(tensor: Tensor) -> Tensor:
        if tensor.dim() == 0 or len(tensor) != given:
            return tensor.detach().clone()
        return tensor.detach()[torch.arange(wanted, device=tensor.device) % given]

    return map_tensors(resize, value)


@contextmanager
def _left_as_found(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Training mode for now; afterwards the old modes, running statistics and random state."""
    modes = [(module, module.training) for module in model.modules()]
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            model.train()
            yield
    finally:
        for module, training in modes:
            module.training = training
        for buffer, values in buffers:
            if not buffer.is_meta and not torch.equal(buffer, values):
                buffer.detach().copy_(values)


def _find_ties(model: nn.Module, nodes: list[Node]) -> dict[int, dict[str, Any]]:
    users = defaultdict(list)
    for node in nodes:
        for parameter in node.parameters:
            users[id(parameter)].append(node.name)
    return {
        id(weight): {
            "name": name,
            "bytes": size_of(weight),
            "frozen": not weight.requires_grad,
            "nodes": users[id(weight)],
        }
        for name, weight in model.named_parameters()
        if len(users[id(weight)]) > 1
    }


def _describe_node(versions: Sequence[Node], tied: set[int]) -> dict[str, Any]:
    """`versions` holds the node at each batch size."""
    node = versions[0]
    own = [parameter for parameter in node.parameters if id(parameter) not in tied]
    return {
        "name": node.name,
        "label": node.label,
        "is_input": node.is_input,
        "inputs": [source.name for source in node.inputs],
        "parameter_bytes": sum(map(size_of, own)),
        "frozen_bytes": sum(size_of(parameter) for parameter in own if not parameter.requires_grad),
        "output_bytes": [version.output_bytes for version in versions],
        **{key: [getattr(version.cost, key) for version in versions] for key in asdict(Cost())},
    }


def _describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "cpu":
        threads = torch.get_num_threads()
        return f"CPU, {threads} thread{'' if threads == 1 else 's'}"
    return str(device)


def profile(
    model: nn.Module,
    *args: Any,
    kwargs: dict[str, Any] | None = None,
    target: Any = None,
    loss_fn: Callable[..., Tensor] | None = None,
    batch_sizes: Sequence[int] | None = None,
    depth: int = 0,
    name: str | None = None,
    seconds_per_node: float = 0.2,
) -> Profile:
    """Measures `model(*args, **kwargs)`, and `loss_fn(output, target)`, on the inputs' device.

    The first dimension of the first input is the batch; samples are repeated or dropped to reach
    each of `batch_sizes`. Repeated blocks are single nodes, unless `depth` opens them by that many
    levels. Weights on the meta device get random values one node at a time, so the model need not
    fit the device. The model is left as it was.
    """
    examples = tensors_in((args, kwargs))
    if not examples or examples[0].dim() == 0:
        raise ValueError("the first input must be a tensor whose first dimension is the batch")
    device, given = examples[0].device, len(examples[0])
    sizes = sorted(set(batch_sizes or [given]))
    if sizes[0] < 1 or given < 1:
        raise ValueError("batch sizes must be at least 1")

    watch = Stopwatch(device, seconds_per_node)
    traces = []
    with _left_as_found(model, device):
        for size in sizes:
            batch = _with_batch((args, kwargs or {}, target), given, size)
            traces.append(
                _trace(Tracer(model, depth, watch), batch[0], batch[1], batch[2], loss_fn)
            )
            if [node.name for node in traces[-1]] != [node.name for node in traces[0]]:
                raise ValueError(
                    f"the model runs other layers at batch {size} than at {sizes[0]}; "
                    "profile one batch size"
                )
    if all(node.is_input for node in traces[0]):
        raise ValueError("the model did nothing that could be traced; is it a TorchScript module?")

    ties = _find_ties(model, traces[0])
    dtype = next((p.dtype for p in model.parameters() if p.requires_grad), torch.float32)
    return Profile(
        {
            "format": "baton-profile",
            "version": 1,
            "model": name or type(model).__name__,
            "device": _describe_device(device),
            "notes": [
                f"Measured by baton-torch in eager PyTorch {torch.__version__}, with weights in "
                f"{str(dtype).removeprefix('torch.')} and AdamW as the optimizer."
            ],
            "batch_sizes": sizes,
            "update_seconds_per_byte": measure_update(watch, dtype),
            "ties": list(ties.values()),
            "nodes": [_describe_node(nodes, set(ties)) for nodes in zip(*traces, strict=True)],
        }
    )
