"""The model of codec.json in PyTorch. From the checkout's root, this remakes codec.safetensors:

tools/baton_bundle.py --model examples/bundle/codec.json --module examples/bundle/codec.py:Codec \\
    --count 10 --samples 1 -o examples/bundle/codec.safetensors
"""

import torch


class Codec(torch.nn.Module):
    a: torch.Tensor
    b: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("a", torch.full((2, 2), 3, dtype=torch.int32))
        self.register_buffer("b", torch.full((2, 2), 2, dtype=torch.int32))

    def encode(self, x: torch.Tensor, q: torch.Tensor, k: torch.Tensor | int = 2) -> torch.Tensor:
        return self.a * x + torch.as_tensor(k).view(-1, 1, 1) * self.b + q

    def decode(self, x: torch.Tensor, q: torch.Tensor, k: torch.Tensor | int = 2) -> torch.Tensor:
        return x * q + torch.as_tensor(k).view(-1, 1, 1) * self.b
