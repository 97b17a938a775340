#!/usr/bin/env python3
"""Writes weights.safetensors: the untrained weights of model.json, as PyTorch starts them."""

from pathlib import Path

import torch
from safetensors.torch import save_file

torch.manual_seed(0)
net = torch.nn.ModuleDict({"hidden": torch.nn.Linear(2, 10), "logits": torch.nn.Linear(10, 1)})
save_file(net.state_dict(), str(Path(__file__).with_name("weights.safetensors")))
