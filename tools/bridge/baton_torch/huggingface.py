"""Profiling a causal language model from its Hugging Face config, with no weights to download."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .profiler import Profile, profile

LONGEST_DEFAULT_SEQUENCE = 4096


def causal_lm_loss(output: Any, labels: Tensor) -> Tensor:
    """Next-token cross-entropy of logits, or of an output that starts with them."""
    logits = output if isinstance(output, Tensor) else output[0]
    following = nn.functional.pad(labels[:, 1:], (0, 1), value=-100)
    return nn.functional.cross_entropy(logits.flatten(0, 1).float(), following.flatten())


def _to_meta(module: nn.Module, name: str, weight: nn.Parameter) -> nn.Parameter:
    return weight if weight.is_meta else nn.Parameter(weight.to("meta"), weight.requires_grad)


def build_without_weights(name: str, dtype: torch.dtype, device: torch.device) -> Any:
    """The model with its weights on the meta device and its buffers on `device`."""
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.from_pretrained(name)
    config.use_cache = False
    with nn.modules.module.register_module_parameter_registration_hook(_to_meta):
        model = AutoModelForCausalLM.from_config(config, dtype=dtype)  # type: ignore[no-untyped-call]
    for module in model.modules():
        for key, buffer in module.named_buffers(recurse=False):
            setattr(module, key, buffer.to(device))
    return model


def profile_causal_lm(
    name: str,
    *,
    seq_len: int | None,
    batch_sizes: Sequence[int],
    dtype: torch.dtype,
    device: torch.device,
    depth: int,
) -> Profile:
    model = build_without_weights(name, dtype, device)
    config = model.config.get_text_config()
    positions = getattr(config, "max_position_embeddings", None) or LONGEST_DEFAULT_SEQUENCE
    if seq_len and seq_len > positions and hasattr(config, "n_positions"):
        raise ValueError(f"--seq-len {seq_len} is more than the model's {positions} positions")
    seq_len = seq_len or min(positions, LONGEST_DEFAULT_SEQUENCE)
    ids = torch.randint(config.vocab_size, (max(batch_sizes), seq_len), device=device)
    result = profile(
        model,
        ids,
        target=ids.clone(),
        loss_fn=causal_lm_loss,
        batch_sizes=batch_sizes,
        depth=depth,
        name=name.rstrip("/").rpartition("/")[2],
    )
    result.data["notes"].append(f"Random weights and tokens, at sequence length {seq_len}.")
    return result
