"""Running a model once, and recording which call feeds which.

The model runs eagerly, so any control flow works. Chosen modules are nodes, and so is each tensor
operation between them. Every call is measured when it happens, so nothing of it need be kept.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from .measure import Call, Cost, Stopwatch, measure, passes_gradient
from .tensors import is_differentiable, size_of, tensors_in

CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


@dataclass(eq=False)
class Node:
    name: str  # a module's; for an operation, "<the module around it>:<operation>"
    label: str
    is_module: bool = False
    is_input: bool = False
    inputs: list["Node"] = field(default_factory=list)
    parameters: list[Tensor] = field(default_factory=list)
    cost: Cost = field(default_factory=Cost)
    output_bytes: int = 0
    needs_gradient: bool = False


def choose_modules(model: nn.Module, depth: int) -> dict[str, nn.Module]:
    """Repeated blocks stay whole, less `depth` levels; all else is opened down to its leaves."""
    chosen: dict[str, nn.Module] = {}

    def visit(module: nn.Module, name: str, levels: int | None) -> None:
        kinds = Counter(type(child) for child in module.children())
        for key, child in module.named_children():
            path = f"{name}.{key}" if name else key
            left = levels
            if left is None and isinstance(module, CONTAINERS) and kinds[type(child)] > 1:
                left = None if _holds_blocks(child) else depth
            if _is_atomic(child) or (left == 0 and not _is_list(child)):
                chosen[path] = child
            else:
                visit(child, path, None if left is None else max(left - 1, 0))

    visit(model, "", None)
    return chosen


def _is_list(module: nn.Module) -> bool:
    return isinstance(module, (nn.ModuleList, nn.ModuleDict))


def _holds_blocks(module: nn.Module) -> bool:
    """Whether it is only a list of blocks, as the four stages of a ResNet are."""
    return isinstance(module, CONTAINERS) and not all(map(_is_atomic, module.children()))


def _is_atomic(module: nn.Module) -> bool:
    if isinstance(module, nn.MultiheadAttention) or hasattr(module, "parametrizations"):
        return True  # these use their children's weights without calling them
    return not _is_list(module) and next(module.children(), None) is None


class _Signature(TorchDispatchMode):
    """The kernels and shapes of a call. Calls that agree in them are measured once."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.kernels: list[object] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        described = (
            (x.shape, x.stride() if x.layout == torch.strided else None, x.dtype)
            if isinstance(x, Tensor)
            else repr(x)
            for x in tree_leaves((args, kwargs))
        )
        self.kernels.append((func, *described))
        return func(*args, **(kwargs or {}))


@contextmanager
def _materialized(parameters: Sequence[Tensor], device: torch.device) -> Iterator[None]:
    """Gives weights on the meta device random values for a while."""
    swapped = []
    try:
        for parameter in parameters:
            if parameter.is_meta:
                values = torch.empty_like(parameter, device=device).normal_(std=0.02)
                other = nn.Parameter(values, parameter.requires_grad)
                torch.utils.swap_tensors(parameter, other)  # type: ignore[no-untyped-call]
                swapped.append((parameter, other))
        yield
    finally:
        for parameter, other in swapped:
            torch.utils.swap_tensors(parameter, other)  # type: ignore[no-untyped-call]


class Tracer(TorchFunctionMode):
    def __init__(self, model: nn.Module, depth: int, watch: Stopwatch) -> None:
        super().__init__()
        self.model = model
        self.modules = choose_modules(model, depth)
        self.watch = watch
        self.weights = {id(parameter) for parameter in model.parameters()}
        self.nodes: list[Node] = []
        self.producers = WeakIdKeyDictionary()  # type: ignore[no-untyped-call]
        self.costs: dict[object, tuple[Cost, bool]] = {}
        self.scopes = [""]
        self.recording = False

    def add_input(self, name: str, value: Any) -> None:
        if tensors_in(value):
            self._add(Node(name, "Input", is_input=True), value)

    def run_model(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with ExitStack() as stack, torch.no_grad():
            chosen = {id(module) for module in self.modules.values()}
            for name, module in self.model.named_modules():
                stack.enter_context(self._intercepted(name, module, id(module) in chosen))
            with self:
                return self.model(*args, **kwargs)

    def run_loss(self, loss_fn: Callable[..., Any], *args: Any) -> Any:
        weights = list(loss_fn.parameters()) if isinstance(loss_fn, nn.Module) else []
        with torch.no_grad():
            return self._record(Node(":loss", "loss", parameters=[*weights]), loss_fn, args, {})

    @contextmanager
    def _intercepted(self, name: str, module: nn.Module, is_node: bool) -> Iterator[None]:
        # _call_impl also covers the module's hooks, such as weight_norm's.
        call = module._call_impl
        module.__dict__["_call_impl"] = partial(self._on_module, name, module, is_node, call)
        try:
            yield
        finally:
            del module.__dict__["_call_impl"]

    def _on_module(
        self,
        name: str,
        module: nn.Module,
        is_node: bool,
        call: Callable[..., Any],
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        if self.recording:
            return call(*args, **kwargs)
        if is_node:
            node = Node(name, type(module).__name__, True, parameters=[*module.parameters()])
            return self._record(node, module, args, kwargs)
        self.scopes.append(name)
        try:
            return call(*args, **kwargs)
        finally:
            self.scopes.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operation = getattr(func, "__name__", "operation")
        if operation == "__get__":
            operation = getattr(func.__self__, "__name__", "attribute")
        operation = operation.strip("_")
        if self.recording or operation == "set_grad_enabled":
            return func(*args, **kwargs)
        node = Node(f"{self.scopes[-1]}:{operation}", operation)
        return self._record(node, func, args, kwargs)

    def _needs_gradient(self, tensor: Tensor) -> bool:
        producer = self.producers.get(tensor)  # type: ignore[no-untyped-call]
        return producer is not None and producer.needs_gradient and is_differentiable(tensor)

    def _record(
        self, node: Node, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        # With the mode off, the timings hold none of its overhead.
        self.recording = True
        try:
            with torch._C.DisableTorchFunction():
                return self._measure_and_run(node, function, args, kwargs)
        finally:
            self.recording = False

    def _measure_and_run(
        self, node: Node, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        given = tensors_in((args, kwargs))
        own = {id(parameter) for parameter in node.parameters}
        node.parameters += [x for x in given if id(x) in self.weights - own]
        call = Call(function, args, kwargs, node.parameters, self._needs_gradient)
        wanted = [self._needs_gradient(x) for x in given]
        wanted += [parameter.requires_grad for parameter in node.parameters]
        versions = [tensor._version for tensor in given]

        with _materialized(node.parameters, self.watch.device), _Signature() as signature:
            result = call.run()
            if node.parameters and not node.is_module:
                result = _without_views(result)
        changed = [x for x, version in zip(given, versions, strict=True) if x._version != version]
        outputs = tensors_in((result, changed))
        if not outputs:
            return result  # a question about a shape or a value

        key = (node.label, *signature.kernels, *wanted)
        if key not in self.costs:
            with _materialized(node.parameters, self.watch.device):
                cost = measure(call, self.watch) if signature.kernels else Cost()
                self.costs[key] = cost, any(wanted) and passes_gradient(call)
        node.cost, node.needs_gradient = self.costs[key]
        node.inputs = list(dict.fromkeys(self.producers[x] for x in given if x in self.producers))
        # What a module only hands through, such as a mask, still belongs to the node that made it.
        handed_on = {id(x) for x in given} - {id(x) for x in changed}
        self._add(node, [x for x in outputs if id(x) not in handed_on] or outputs)
        return result

    def _add(self, node: Node, value: Any) -> None:
        outputs = tensors_in(value)
        node.output_bytes = sum(map(size_of, outputs))
        for tensor in outputs:
            if id(tensor) not in self.weights:
                self.producers[tensor] = node
        self.nodes.append(node)


def _without_views(result: Any) -> Any:
    """A view of a weight would pin values that were made up only for this call."""
    return result.clone() if isinstance(result, Tensor) and result._is_view() else result
