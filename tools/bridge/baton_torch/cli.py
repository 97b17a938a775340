"""The baton-torch command."""

import argparse
import os
import sys
from collections.abc import Sequence

import torch

from .huggingface import profile_causal_lm

EXIT_BAD_INPUT = 2


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part.strip()) for part in text.split(",")]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="baton-torch", description="PyTorch's side of baton.")
    commands = parser.add_subparsers(dest="command", required=True)
    profile = commands.add_parser(
        "profile",
        help="measure a Hugging Face causal language model",
        description="Measures a causal language model a layer at a time, from its config alone. "
        "For any other module, call baton_torch.profile from Python.",
    )
    add = profile.add_argument
    add("--model", required=True, help="a name on the Hugging Face hub, or a folder")
    add("-o", "--output", required=True, help="where to save the profile")
    add("--seq-len", type=_count, help="tokens in a sample (default: the longest, up to 4096)")
    add("--batch-sizes", type=_counts, default=[1, 2], help="micro-batch sizes (default 1,2)")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="such as cuda:1")
    add("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    add("--depth", type=int, default=0, help="levels by which to open each block (default 0)")
    add("--threads", type=_count, help="CPU threads: as many as one rank will have")
    return parser


def _profile(options: argparse.Namespace) -> None:
    if options.device.startswith("cuda") and not torch.cuda.is_available():
        raise ValueError("this PyTorch sees no CUDA device")
    if not os.path.isdir(os.path.dirname(options.output) or "."):
        raise ValueError(f"{options.output}: its folder does not exist")
    if options.threads:
        torch.set_num_threads(options.threads)
    result = profile_causal_lm(
        options.model,
        seq_len=options.seq_len,
        batch_sizes=options.batch_sizes,
        dtype=getattr(torch, options.dtype),
        device=torch.device(options.device),
        depth=max(options.depth, 0),
    )
    result.save(options.output)
    print(f"{options.output}: {len(result.data['nodes'])} nodes, on {result.data['device']}")


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        _profile(options)
    except ModuleNotFoundError as error:
        print(f"baton-torch: {error}; 'pip install transformers' provides it", file=sys.stderr)
        return 1
    except torch.OutOfMemoryError:
        print("baton-torch: out of memory; lower --batch-sizes or --seq-len", file=sys.stderr)
        return 1
    except (OSError, ValueError) as error:
        print(f"baton-torch: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT
    return 0
