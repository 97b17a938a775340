"""Cutting a model into stages that talk only to their neighbours.

PyTorch's own splitter sends a tensor straight to every stage that reads it, which its schedule
runtime refuses. Here each stage hands on whatever later ones need.
"""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._pytree import TreeSpec

_DENSE: dict[str, Any] = {"memory_format": torch.contiguous_format}


def _modules_of(node: fx.Node) -> list[str]:
    return [path for path, _ in node.meta.get("nn_module_stack", {}).values()]


def _is_mutating(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _is_constant(node: fx.Node, constants: set[fx.Node]) -> bool:
    """Weights, and what follows from shapes alone, such as positions and causal masks."""
    if node.op == "get_attr":
        return True
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    is_random = torch.Tag.nondeterministic_seeded in node.target.tags
    return (
        not is_random
        and not any(map(_is_mutating, [node, *node.users]))
        and all(source in constants and source.op != "get_attr" for source in node.all_input_nodes)
    )


def _assign_stages(graph: fx.Graph, split_points: Sequence[str]) -> dict[fx.Node, int]:
    """Constants get no stage: each stage that reads one makes its own."""
    stage_of: dict[fx.Node, int] = {}
    constants: set[fx.Node] = set()
    stage = 0
    for node in graph.nodes:
        while stage < len(split_points) and split_points[stage] in _modules_of(node):
            stage += 1
        is_check = not node.users and node.op != "output" and node.op != "placeholder"
        if is_check and ("assert" in str(node.target) or node.op == "call_module"):
            continue
        if _is_constant(node, constants):
            constants.add(node)
        elif node.target is operator.getitem and node.args[0] in stage_of:
            stage_of[node] = stage_of[node.args[0]]  # only tensors can be sent, not their tuple
        else:
            stage_of[node] = stage
    if stage < len(split_points):
        raise ValueError(
            f"the model does not run a module named '{split_points[stage]}' where the plan cuts "
            "it; was the plan made from this model's profile?"
        )
    return stage_of


def _crossing(stage_of: dict[fx.Node, int], stage: int) -> list[fx.Node]:
    """What enters a stage."""
    if stage == 0:
        return [node for node in stage_of if node.op == "placeholder"]
    return [
        node
        for node, made in stage_of.items()
        if made < stage and any(stage_of.get(user, -1) >= stage for user in node.users)
    ]


def _build_stage(whole: fx.GraphModule, stage_of: dict[fx.Node, int], stage: int) -> fx.GraphModule:
    graph = fx.Graph()
    members = [n for n, made in stage_of.items() if made == stage and n.op != "placeholder"]
    received = {node: graph.placeholder(node.name) for node in _crossing(stage_of, stage)}
    copies = dict(received)
    if any(map(_is_mutating, members)):  # a received tensor is a leaf, which may not be changed
        copies = {node: graph.call_method("clone", (copy,)) for node, copy in received.items()}

    def copy_of(node: fx.Node) -> fx.Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, copy_of)
        return copies[node]

    for node in members:
        copy_of(node)
    if members[-1].op != "output":
        sent = []
        for node in _crossing(stage_of, stage + 1):
            if not isinstance(node.meta.get("val"), Tensor):
                raise ValueError(f"'{node.name}' crosses the end of stage {stage} and is no tensor")
            method = "clone" if copies[node] is received.get(node) else "contiguous"
            sent.append(graph.call_method(method, (copies[node],), _DENSE))
        graph.output(tuple(sent))
    return fx.GraphModule(whole, graph)


def split_model(
    model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], split_points: Sequence[str]
) -> tuple[list[fx.GraphModule], TreeSpec]:
    """The stages, which share the model's weights under their own names, and the structure of the
    model's output. The first takes the flattened inputs; the last gives the flattened output."""
    exported = torch.export.export(model, args, kwargs, strict=False)
    whole = exported.module()
    stage_of = _assign_stages(whole.graph, split_points)
    stages = [_build_stage(whole, stage_of, stage) for stage in range(len(split_points) + 1)]
    return stages, exported.call_spec.out_spec
