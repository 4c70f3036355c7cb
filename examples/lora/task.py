"""Teaches a language model the style of each site's maintenance log. Only the adapters ever travel."""

from functools import partial
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer

from lowtide import Site, Task

PADDING = -100


def model(base: str) -> nn.Module:
    lora = LoraConfig(r=8, lora_alpha=32, target_modules=["c_attn"], fan_in_fan_out=True)
    return get_peft_model(AutoModelForCausalLM.from_pretrained(base), lora)


def lines(site: Site) -> list[str]:
    return [
        line for line in Path("sites", f"{site.name}.txt").read_text("utf-8").splitlines() if line.strip()
    ]


def forward(model: nn.Module, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    following = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, PADDING)[:, 1:]
    return model(**batch).logits[:, :-1], following


def loss(logits: Tensor, following: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits.flatten(0, 1), following.flatten(), ignore_index=PADDING)


def task(base: str = "distilbert/distilgpt2") -> Task:
    tokenizer = AutoTokenizer.from_pretrained(base)
    tokenizer.pad_token = tokenizer.eos_token
    return Task(
        model=partial(model, base),
        data=lines,
        collate=partial(tokenizer, padding=True, truncation=True, max_length=64, return_tensors="pt"),
        forward=forward,
        loss=loss,
        optimizer=partial(torch.optim.AdamW, lr=0.002),
    )
