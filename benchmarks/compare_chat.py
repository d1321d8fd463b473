"""Times mindone's `generate` under `fgc.jit` beside PyTorch's, turn by turn in one conversation.

The conversation only grows, so no turn has a length that fgc has met. The first two compile. Times include the prompt.
"""

import argparse
import contextlib
import io
import statistics
import time
from collections.abc import Callable
from typing import Any

import fgc
import mindone.transformers
import mindspore as ms
import torch
import transformers

QUESTIONS = (
    "Tell me a story about a lighthouse.",
    "Explain how a bicycle stays upright.",
    "Write a poem about winter.",
    "How do I bake bread?",
    "Describe the water cycle.",
    "Give me some advice on learning to swim.",
    "What is a compiler, and how does it work?",
)
COMPILING_TURNS = 2


def timed(generate: Callable[..., Any], prompt: Any, tokens: int) -> tuple[float, list[int]]:
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        answer = generate(prompt, max_new_tokens=tokens, do_sample=False).tolist()[0][prompt.shape[1] :]
    return time.perf_counter() - start, answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--precision", help="fgc's; PyTorch stays in float32")
    parser.add_argument("--tokens", type=int, default=64, help="the most in an answer")
    parser.add_argument("--fresh", action="store_true", help="start a new conversation with each question")
    options = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    with fgc.eager():
        cell = mindone.transformers.AutoModelForCausalLM.from_pretrained(options.model, mindspore_dtype=ms.float32)
    ours = fgc.jit(cell.set_train(False), precision=options.precision)
    messages, ratios = list[dict[str, str]](), []
    for question in QUESTIONS:
        messages = [*([] if options.fresh else messages), {"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="np")
        their_time, wanted = timed(theirs.generate, torch.tensor(prompt), options.tokens)
        with fgc.eager():
            our_time, got = timed(ours.generate, ms.Tensor(prompt), options.tokens)
        messages.append({"role": "assistant", "content": tokenizer.decode(wanted, skip_special_tokens=True)})
        own, other = 1e3 * our_time / len(got), 1e3 * their_time / len(wanted)
        ratios.append(other / own)
        print(
            f"{prompt.shape[1]} + {len(got)} tokens: {own:.1f} ms each, PyTorch {other:.1f}; speed over it",
            f"{ratios[-1]:.2f}; {'the same' if got == wanted else 'other'} tokens;",
            f"{fgc.explain(ours).programs} programs",
            flush=True,
        )
    ratios = sorted(ratios[COMPILING_TURNS:])
    print(f"once compiled: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
