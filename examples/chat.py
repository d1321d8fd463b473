"""Chats with a Hugging Face model, through mindone's own `generate`: python chat.py [bf16 | int8 | int4]"""

import contextlib
import io
import sys

import fgc
import mindspore as ms
from mindone.transformers import AutoModelForCausalLM
from transformers import AutoTokenizer

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer, messages = AutoTokenizer.from_pretrained(NAME), []

with fgc.eager():  # MindSpore has no CPU kernels for this model, nor for `generate`.
    model = AutoModelForCausalLM.from_pretrained(NAME, mindspore_dtype=ms.float32).set_train(False)
    model = fgc.jit(model, precision=sys.argv[1] if sys.argv[1:] else None)
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.strip()})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="np")
        with contextlib.redirect_stdout(io.StringIO()):  # mindone prints a line for each token.
            tokens = model.generate(ms.Tensor(prompt), max_new_tokens=100, do_sample=False).asnumpy()
        answer = tokenizer.decode(tokens[0, prompt.shape[1] :], skip_special_tokens=True)
        messages.append({"role": "assistant", "content": answer})
        print(answer, flush=True)

print(fgc.explain(model), file=sys.stderr)
