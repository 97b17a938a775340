"""The PyTorch bridge: its profiles, and exported plans in real torch.distributed.pipelining."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
nn = torch.nn
BRIDGE = Path(__file__).parents[2] / "tools/bridge"
sys.path.insert(0, str(BRIDGE))

import baton_torch  # noqa: E402
import bridge_models  # noqa: E402
from baton_torch.cli import main  # noqa: E402


def profile(model, *args, **options):
    return baton_torch.profile(model, *args, seconds_per_node=0, **options)


def nodes_of(result):
    return {node["name"]: node for node in result.data["nodes"]}


def test_finds_the_real_graph():
    model, inputs, target, loss_fn = bridge_models.build("branches", 4)
    nodes = nodes_of(profile(model, inputs, target=target, loss_fn=loss_fn, batch_sizes=[2, 6]))
    assert {name: sorted(node["inputs"]) for name, node in nodes.items()} == {
        ":input.0": [],
        "stem": [":input.0"],
        "act@0": ["stem"],
        "left": ["act@0"],
        "right": ["act@0"],
        ":add": ["left", "right"],
        "mix": [":add"],
        "act@1": ["mix"],
        "head": ["act@1"],
        ":target": [],
        ":loss": [":target", "head"],
    }
    weights = sum(4 * parameter.numel() for parameter in model.parameters())
    assert sum(node["parameter_bytes"] for node in nodes.values()) == weights
    assert nodes["mix"]["output_bytes"] == [2 * 32 * 4, 6 * 32 * 4]
    assert nodes["mix"]["saved_bytes"] == [2 * 16 * 4, 6 * 16 * 4]
    assert nodes["stem"]["backward_input_seconds"] == [0, 0], "the data needs no gradient"
    assert nodes["act@0"]["backward_weight_seconds"] == [0, 0]
    assert min(nodes["mix"]["forward_seconds"] + nodes["mix"]["backward_input_seconds"]) > 0


def test_leaves_the_model_as_it_was():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(), nn.Flatten()).eval()
    model[0].weight.requires_grad_(False)
    inputs = torch.randn(3, 1, 5, 5)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    random_state = torch.get_rng_state()
    nodes = nodes_of(profile(model, inputs))
    assert (nodes["0"]["parameter_bytes"], nodes["0"]["frozen_bytes"]) == (80, 72)
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)
    assert not model[1].training and all(p.grad is None for p in model.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)


class Awkward(nn.Module):
    """Control flow that depends on values, a tuple, a slice assignment and a keyword."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4, batch_first=True)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)
        self.unused = nn.Linear(4, 4)

    def forward(self, x, *, mask):
        states, _ = self.lstm(x)
        if states.abs().max().item() > 10:
            states = self.unused(states)
        out = torch.zeros_like(states)
        out[:, 1:] = states[:, :-1]
        return {"y": self.attention(out, out, out, key_padding_mask=mask)[0]}


def test_profiles_what_cannot_be_exported():
    mask = torch.zeros(2, 3, dtype=torch.bool)
    nodes = nodes_of(profile(Awkward(), torch.randn(2, 3, 4), kwargs={"mask": mask}))
    assert list(nodes) == [":input.0", ":input.mask", "lstm", ":setitem", "attention"]
    assert nodes["attention"]["inputs"] == [":setitem", ":input.mask"]


def test_the_command_profiles_a_config_with_tied_weights(root, baton, tmp_path, capsys):
    path = tmp_path / "p.json"
    assert (
        main(
            [
                "profile",
                "--model",
                str(root / "tests/fixtures/transformers/gpt2/model"),
                "-o",
                str(path),
            ]
        )
        == 0
    )
    assert [tie["nodes"] for tie in json.loads(path.read_text())["ties"]] == [
        ["transformer.wte", "lm_head"]
    ]
    baton(
        *"plan p.json --devices-per-host 2 --global-batch 4 --target megatron -o plan.json".split()
    )
    assert "--num-layers 2" in baton("export", "plan.json", "--to", "megatron").stdout

    assert main(["profile", "--model", str(tmp_path), "-o", str(path)]) == 2
    assert "baton-torch: " in capsys.readouterr().err


JOBS = {
    2: [
        ("branches", "--stages 2 --straight --schedule zb"),
        ("llama", "--stages 4 --schedule zbv --straight"),
        ("llama", "--stages 4 --schedule interleaved --straight"),
        ("gpt2", "--stages 2 --straight --schedule 1f1b --recompute always"),
        ("gpt2", "--stages 1"),
    ],
    4: [("llama", "--stages 2 --pipeline-only"), ("branches", "--stages 3 --straight")],
}


@pytest.mark.parametrize("ranks", JOBS)
def test_an_exported_plan_trains_like_one_process(ranks, baton, tmp_path):
    pytest.importorskip("transformers")
    jobs = []
    for index, (name, flags) in enumerate(JOBS[ranks]):
        model, inputs, target, loss_fn = bridge_models.build(name, 2)
        profile(model, inputs, target=target, loss_fn=loss_fn).save(tmp_path / "p.json")
        command = f"plan p.json --devices-per-host {ranks} --global-batch 16 --micro-batch 2"
        baton(*f"{command} --target torch {flags} -o plan.json".split())
        baton("export", "plan.json", "--to", "torch", "-o", f"{index}.json")
        jobs.append(f"{name},{index}.json,16")
    if ranks == 2:
        jobs.append(f"branches,{BRIDGE.parents[1] / 'tests/samples/torch-v1.json'},4")
    launcher = (
        f"-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node {ranks}"
    )
    result = subprocess.run(
        [sys.executable, *launcher.split(), bridge_models.__file__, *jobs],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(BRIDGE)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.stdout.count("matched") == len(jobs), result.stderr
