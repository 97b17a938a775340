"""Bundles that PyTorch makes now, rather than the committed ones."""

import runpy
import sys

import pytest

torch = pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.torch")


@pytest.fixture
def bundle_class(root):
    torch.manual_seed(0)
    return runpy.run_path(root / "tools" / "baton_bundle.py")["Bundle"]


def run_script(monkeypatch, path, *arguments):
    monkeypatch.setattr(sys, "argv", [str(path), *map(str, arguments)])
    runpy.run_path(str(path), run_name="__main__")


def test_every_layer(baton, root, tmp_path, monkeypatch):
    run_script(monkeypatch, root / "tests/api/fixtures/make_layers.py", tmp_path / "layers")
    baton("verify", "layers", "--rtol=1e-5")


def test_the_script_draws_cases_for_each_method(baton, root, tmp_path, monkeypatch):
    example = root / "examples" / "bundle"
    flags = [f"--model={example}/codec.json", f"--module={example}/codec.py:Codec", "--count=10"]
    run_script(monkeypatch, root / "tools/baton_bundle.py", *flags, "-o", tmp_path / "codec")
    assert "OK: 20 of 20" in baton("verify", "codec").stdout


def test_a_hugging_face_model_on_one_and_three_ranks(baton, bundle_class, root, tmp_path):
    transformers = pytest.importorskip("transformers")
    folder = root / "examples" / "bundle" / "transformer"
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config.from_pretrained(folder))
    ids = torch.randint(64, (4, 13))

    def train(input_ids, targets):
        return {"loss": torch.nn.functional.cross_entropy(model(input_ids).logits.mT, targets)}

    bundle = bundle_class(folder / "config.json", model, sequence_length=12)
    bundle.add("train", {"input_ids": ids[:, :-1], "targets": ids[:, 1:]}, train)
    bundle.add(
        "logits",
        {"input_ids": ids[:, :-1]},
        lambda input_ids: {"logits": model(input_ids).logits},
        lengths=[12, 1, 5, 7],
    )
    bundle.save(tmp_path / "gpt2")
    for ranks in (0, 3):
        baton("verify", "gpt2", "--atol=1e-6", ranks=ranks)


def test_the_benchmark_and_the_example_are_one_network(baton, bundle_class, root, tmp_path):
    example = root / "examples" / "fashion-mnist"
    net = runpy.run_path(root / "bench" / "train" / "fashion_worker.py")["Net"]()
    bundle = bundle_class(example / "model.json", net)
    bundle.add("forward", {"image": 255 * torch.rand(3, 1, 28, 28), "label": torch.arange(3)})
    bundle.save(tmp_path / "cnn")
    baton("verify", "cnn", "--plan", example / "plan.json", "--atol=1e-6", ranks=2)


def test_safetensors_reads_what_baton_bundles(baton, root, tmp_path):
    baton("bundle", "--model", root / "examples/bundle/codec.json", "-o", "codec")
    tensors = safetensors.load_file(tmp_path / "codec")
    x, q, k = (tensors[f"cases/encode/1/inputs/{name}"] for name in "xqk")
    assert torch.equal(tensors["cases/encode/1/outputs/encoded"], 3 * x + 2 * k[:, None, None] + q)
