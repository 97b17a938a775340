"""Timing one call's three passes, and counting what it keeps for them."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import torch
from torch import Tensor

from .tensors import map_tensors, size_of, tensors_in

# A timing is the median of at least this many runs, and of more while they are short.
FEWEST_RUNS, MOST_RUNS = 3, 30


@dataclass
class Cost:
    """The names are those of the profile format."""

    forward_seconds: float = 0.0
    backward_input_seconds: float = 0.0
    backward_weight_seconds: float = 0.0
    saved_bytes: int = 0
    workspace_bytes: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        total = Cost(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))
        total.workspace_bytes = max(self.workspace_bytes, other.workspace_bytes)
        return total


@dataclass
class Call:
    """A module or a function, with the arguments that the model gave it."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    parameters: Sequence[Tensor]
    needs_gradient: Callable[[Tensor], bool]

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def copy(self) -> tuple["Call", list[Tensor]]:
        """The call on fresh inputs, which it may overwrite, and the leaves behind them."""
        leaves = []
        weights = {id(parameter) for parameter in self.parameters}

        def fresh(tensor: Tensor) -> Tensor:
            if id(tensor) in weights:
                return tensor
            if not self.needs_gradient(tensor):
                return tensor.detach().clone()
            leaves.append(tensor.detach().requires_grad_())
            return leaves[-1].clone()

        args, kwargs = map_tensors(fresh, (self.args, self.kwargs))
        return Call(self.function, args, kwargs, self.parameters, self.needs_gradient), leaves


class Stopwatch:
    """Times work on a device, however far behind the host the device runs."""

    def __init__(self, device: torch.device, budget_seconds: float) -> None:
        self.device = device
        self.budget_seconds = budget_seconds

    def synchronize(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)

    def once(self, work: Callable[[], object]) -> float:
        self.synchronize()
        if self.device.type == "cuda":
            return self._on_cuda(work)
        start = time.perf_counter()
        work()
        self.synchronize()
        return time.perf_counter() - start

    def _on_cuda(self, work: Callable[[], object]) -> float:
        # In a whole model the host runs ahead of the GPU. Holding the GPU back for a moment gives
        # one layer the same head start, so that its launches do not count as idle time.
        head_start_cycles = 6_000_000
        with torch.cuda.device(self.device):
            start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
            torch.cuda._sleep(head_start_cycles)  # type: ignore[no-untyped-call]
            start.record()
            work()
            end.record()
            end.synchronize()
        return start.elapsed_time(end) / 1000

    def medians(self, trial: Callable[[], tuple[float, ...]]) -> list[float]:
        trial()  # the first run allocates, and chooses kernels
        deadline = time.perf_counter() + self.budget_seconds
        runs: list[tuple[float, ...]] = []
        while len(runs) < FEWEST_RUNS or (len(runs) < MOST_RUNS and time.perf_counter() < deadline):
            runs.append(trial())
        return [statistics.median(column) for column in zip(*runs, strict=True)]


def _trainable_outputs(result: Any) -> list[Tensor]:
    return [tensor for tensor in tensors_in(result) if tensor.requires_grad]


def _time_passes(call: Call, watch: Stopwatch, with_weights: bool) -> tuple[float, float]:
    copy, leaves = call.copy()
    results = []
    forward = watch.once(lambda: results.append(copy.run()))
    outputs = _trainable_outputs(results[0])
    targets = leaves + [p for p in call.parameters if p.requires_grad and with_weights]
    if not outputs or not targets:
        return forward, 0.0
    gradients = [torch.randn_like(output) for output in outputs]
    # Weight gradients add to earlier ones, as they do over a step's micro-batches.
    return forward, watch.once(lambda: torch.autograd.backward(outputs, gradients, inputs=targets))


def passes_gradient(call: Call) -> bool:
    """False for a call that detaches its result or runs without gradients."""
    with torch.enable_grad():  # type: ignore[no-untyped-call]
        copy, _ = call.copy()
        result = copy.run()
    return bool(_trainable_outputs(copy.args if result is None else result))


def _count_saved_bytes(call: Call) -> int:
    copy, _ = call.copy()
    held = [*call.parameters]
    if isinstance(call.function, torch.nn.Module):
        held += call.function.buffers()
    resident = {tensor.untyped_storage().data_ptr() for tensor in held}
    saved: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        if tensor.layout != torch.strided:
            saved[id(tensor)] = size_of(tensor)
        elif tensor.untyped_storage().data_ptr() not in resident:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        copy.run()
    return sum(saved.values())


def _count_peak_bytes(call: Call, watch: Stopwatch) -> int:
    """The most that a forward and backward pass add to a GPU's memory; 0 on other devices."""
    if watch.device.type != "cuda":
        return 0
    before = torch.cuda.memory_allocated(watch.device)
    torch.cuda.reset_peak_memory_stats(watch.device)
    _time_passes(call, watch, with_weights=True)
    return torch.cuda.max_memory_allocated(watch.device) - before


def measure(call: Call, watch: Stopwatch) -> Cost:
    """The weight gradient's time is what a whole backward pass takes beyond the input's."""
    trains = any(parameter.requires_grad for parameter in call.parameters)
    earlier_gradients = [parameter.grad for parameter in call.parameters]

    def trial() -> tuple[float, ...]:
        forward, whole = _time_passes(call, watch, with_weights=True)
        return forward, whole, _time_passes(call, watch, False)[1] if trains else whole

    try:
        for parameter in call.parameters:
            parameter.grad = None
        with torch.enable_grad():  # type: ignore[no-untyped-call]
            forward, whole, input_only = watch.medians(trial)
            saved = _count_saved_bytes(call)
            workspace = max(0, _count_peak_bytes(call, watch) - saved)
    finally:
        for parameter, gradient in zip(call.parameters, earlier_gradients, strict=True):
            parameter.grad = gradient
    input_only = min(input_only, whole)
    return Cost(forward, input_only, whole - input_only, saved, workspace)


def measure_update(watch: Stopwatch, dtype: torch.dtype) -> float:
    """Seconds that AdamW takes for each byte of weights."""
    count = 1 << (22 if watch.device.type == "cpu" else 26)
    weight = torch.zeros(count, dtype=dtype, device=watch.device, requires_grad=True)
    weight.grad = torch.ones_like(weight)
    optimizer = torch.optim.AdamW([weight], fused=watch.device.type in ("cpu", "cuda"))
    return watch.medians(lambda: (watch.once(optimizer.step),))[0] / size_of(weight)
