"""Perplexity and generation with a language model on chips. Needs transformers.

    python examples/language_model.py distilbert/distilgpt2

The text is Python's own language reference, which comes with the interpreter.
"""

import argparse
from pydoc_data.topics import topics

import torch
import transformers
from comparison import add_options, compare

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("model")
parser.add_argument("--digital", nargs="+", default=[], help="modules to leave in float, such as lm_head")
add_options(parser)
options = parser.parse_args()

model = transformers.AutoModelForCausalLM.from_pretrained(options.model).eval()
tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)


def batches(topic, count):
    """``count`` sequences of 128 tokens, two at a time."""
    tokens = tokenizer(" ".join(topics[topic].split()), truncation=True, max_length=128 * count).input_ids
    return [{"input_ids": part} for part in torch.tensor(tokens).view(count, 128).split(2)]


def perplexity(net):
    losses = [net(**batch, labels=batch["input_ids"]).loss for batch in batches("types", 16)]
    return torch.stack(losses).mean().exp().item()


calibration = batches("compound", 8)
chip = compare(model, perplexity, calibration, options, digital=options.digital)
prompt = tokenizer("A memristor is a", return_tensors="pt")
for name, net in ("float", model), ("chip", chip):
    print(name, repr(tokenizer.decode(net.generate(**prompt, max_new_tokens=20, do_sample=False)[0])))
