import re
import subprocess
import sys
from pathlib import Path

import torch
import transformers

EXAMPLE = Path(__file__).parents[2] / "examples/chat.py"
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["What is the capital of France?", "Tell me about it.", "Thank you. What should I eat there?"]


def chat(questions, *arguments):
    command = [sys.executable, EXAMPLE, *arguments]
    done = subprocess.run(command, input="\n".join(questions), capture_output=True, text=True, check=True)
    return done.stdout, int(re.search(r"(\d+) programs? compiled", done.stderr)[1])


def test_the_example_gives_pytorchs_answers_from_three_programs():
    tokenizer, messages = transformers.AutoTokenizer.from_pretrained(NAME), []
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        tokens = model.generate(prompt, max_new_tokens=100, do_sample=False)[0, prompt.shape[1] :]
        messages.append({"role": "assistant", "content": tokenizer.decode(tokens, skip_special_tokens=True)})
    text, programs = chat(QUESTIONS)
    # mindone prints as it is imported.
    assert text.endswith("".join(message["content"] + "\n" for message in messages[1::2]))
    assert programs <= 3


def test_the_example_takes_a_precision():
    assert "Paris" in chat(QUESTIONS[:1], "int8")[0]
