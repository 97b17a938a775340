"""Generates greedily with transformers, and prints the tokens a second as JSON."""

import argparse
import json
import time

import torch
from pytorch_worker import load_model


class Clock:
    """A streamer that notes when the prompt went in, and when each token came out."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: torch.Tensor) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a folder with a config.json")
    parser.add_argument("--prompt-ids", required=True)
    parser.add_argument("--max-tokens", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    model = load_model(args.model).eval()
    prompt = torch.tensor([[int(text) for text in args.prompt_ids.split(",")]])
    with torch.inference_mode():
        for count in (2, args.max_tokens):  # the first is a warm-up
            clock = Clock()
            model.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                do_sample=False,
                min_new_tokens=count,
                max_new_tokens=count,
                pad_token_id=0,
                streamer=clock,
            )
    start, first, last = clock.times[0], clock.times[1], clock.times[-1]
    rates = {"prompt": prompt.numel() / (first - start), "reply": (count - 1) / (last - first)}
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
