"""Greedy samples of what a decoder writes."""

from typing import Any

import torch

from unprobe.models.language_model import LanguageModel


def continuation(model: LanguageModel, tokenizer: Any, prompt: str, new_tokens: int) -> str:
    """A chat model's answer to the prompt as a user's turn, or what any other model writes after it."""
    if tokenizer.chat_template:
        turn = [{"role": "user", "content": prompt}]
        ids = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=True)["input_ids"]
    else:
        ids = [*model.splitter.prefix, *model.splitter.ids([prompt])[0]]
    given, room = torch.tensor([ids], device=model.device), max(1, model.cutter.window - len(ids))
    settings = {"do_sample": False, "max_new_tokens": min(new_tokens, room), "pad_token_id": model.splitter.padding}
    written = model.model.generate(given, attention_mask=torch.ones_like(given), **settings)
    return tokenizer.decode(written[0, len(ids) :], skip_special_tokens=True)
