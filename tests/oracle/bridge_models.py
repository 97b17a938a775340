"""Small models for the bridge's tests, and a worker that trains one under torchrun."""

import copy
import os
import sys

import baton_torch
import torch
import torch.distributed as dist
from baton_torch.huggingface import causal_lm_loss
from torch import nn


class Branches(nn.Module):
    """Two branches that merge, a module that is used twice, and a change made in place."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(8, 16)
        self.left = nn.Linear(16, 16)
        self.right = nn.Linear(16, 16, bias=False)
        self.act = nn.ReLU(inplace=True)
        self.gain = nn.Parameter(torch.ones(16))
        self.mix = nn.Linear(16, 32)
        self.head = nn.Linear(32, 3)

    def forward(self, x):
        x = self.act(self.stem(x))
        y = self.left(x)
        y += self.right(x) * self.gain
        return self.head(self.act(self.mix(y)))


def build(name, batch):
    """A model, a batch, its targets and the loss."""
    torch.manual_seed(0)
    if name == "branches":
        return Branches(), torch.randn(batch, 8), torch.randint(3, (batch,)), nn.CrossEntropyLoss()

    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(
        name,
        vocab_size=50,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=4,
        num_attention_heads=2,
        tie_word_embeddings=True,
        use_cache=False,
        bos_token_id=0,
        eos_token_id=0,
        attn_pdrop=0,
        embd_pdrop=0,
        resid_pdrop=0,
    )
    ids = torch.randint(50, (batch, 6))
    return AutoModelForCausalLM.from_config(config), ids, ids.clone(), causal_lm_loss


def train_beside_one_process(name, export, batch, device):
    model, inputs, target, loss_fn = build(name, batch)
    reference = copy.deepcopy(model)
    pipeline = baton_torch.Pipeline(model, export, inputs, loss_fn=loss_fn, device=device)
    optimizers = [
        torch.optim.SGD([{"params": list(owner.parameters())}], lr=0.1)
        for owner in (pipeline, reference)
    ]
    for _ in range(3):
        loss = pipeline.step(inputs, target=target)
        reference.zero_grad()
        expected = loss_fn(reference(inputs), target)
        expected.backward()
        torch.testing.assert_close(loss, expected.item(), rtol=1e-5, atol=0)
        for optimizer in optimizers:
            optimizer.step()
    pipeline.gather()
    torch.testing.assert_close(
        model.state_dict(), reference.state_dict(), rtol=1e-4, atol=1e-6, check_device=False
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    device = os.environ.get("BRIDGE_DEVICE", "cpu")
    dist.init_process_group("gloo" if device == "cpu" else "nccl")
    for job in sys.argv[1:]:
        name, export, batch = job.split(",")
        train_beside_one_process(name, export, int(batch), device)
        if dist.get_rank() == 0:
            print(f"matched {export}", flush=True)
    dist.destroy_process_group()
