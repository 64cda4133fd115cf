"""A Transformers model as a torch module from pixels or tokens to one vector a sample."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from surefoot.errors import InputError
from surefoot.extras import require_extra
from surefoot.features.hub import Pinned, check_weights
from surefoot.features.own_steps import layer_after_pooling, pooled, usual_text_steps


class Backbone(nn.Module):
    """Takes images as stored, from 0 to 255 and channels-last; or token ids, padded with -1."""

    mean: Tensor
    scale: Tensor

    def __init__(self, pinned: Pinned, reads_text: bool) -> None:
        super().__init__()
        self._reads_text = reads_text
        self.model, self._has_pooler = _load_model(pinned, reads_text)
        if reads_text:
            steps = pinned.steps or usual_text_steps(pinned)
            self._pooling, self._unpooled = steps["pooling"], _unpooled_tokens(pinned)
            layers = (layer_after_pooling(pinned, path) for path in steps.get("layers", ()))
            self.after_pooling = nn.Sequential(*layers)
            self._padding = getattr(self.model.config, "pad_token_id", None) or 0
            return
        processor = load(pinned, "AutoImageProcessor", backend="pil")
        unit = processor.rescale_factor if processor.do_rescale else 1
        normalizes = getattr(processor, "do_normalize", False)
        mean, scale = (processor.image_mean, processor.image_std) if normalizes else (0.0, 1.0)
        steps = pinned.steps or {}
        offset = float(bool(steps.get("rescale_offset") and processor.do_rescale))
        again = processor.image_std if steps.get("include_top") else 1.0
        self.register_buffer("mean", (torch.tensor(mean) + offset) / unit)
        self.register_buffer("scale", torch.tensor(scale) * torch.tensor(again) / unit)
        takes = inspect.signature(self.model.forward).parameters
        self.any_size = {name: True for name in ["interpolate_pos_encoding"] if name in takes}

    def drop_unread_work(self) -> None:
        """DINOv2's features are its first token, so its last perceptron can skip all others."""
        if self.model.config.model_type == "dinov2":
            last = self.model.encoder.layer[-1].mlp
            last.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])

    def forward(self, samples: Tensor) -> Tensor:
        return self._of_tokens(samples) if self._reads_text else self._of_pixels(samples)

    def _of_tokens(self, tokens: Tensor) -> Tensor:
        if not torch.compiler.is_compiling():
            tokens = tokens[:, : max(1, int((tokens >= 0).sum(dim=1).max()))]
        mask = tokens >= 0
        ids = torch.where(mask, tokens, self._padding).long()
        states: Tensor = self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        return self.of_states(states, mask)

    def of_states(self, states: Tensor, mask: Tensor) -> Tensor:
        if self._unpooled:
            mask = mask & (torch.arange(mask.shape[1], device=mask.device) >= self._unpooled)
        vectors = torch.cat([pooled(states, mask, mode) for mode in self._pooling], dim=1)
        result: Tensor = self.after_pooling(vectors)
        return result

    def _of_pixels(self, images: Tensor) -> Tensor:
        pixels = ((images - self.mean) / self.scale).permute(0, 3, 1, 2)
        return self.of_output(self.model(pixel_values=pixels, **self.any_size))

    def of_output(self, output: Any) -> Tensor:
        vectors: Tensor | None = getattr(output, "pooler_output", None)
        if vectors is not None and self._has_pooler:
            return vectors.flatten(1)
        states: Tensor = output.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))


def load(pinned: Pinned, auto_class: str, **settings: Any) -> Any:
    """A model, tokenizer or image processor, without running any code that comes with it."""
    require_extra("transformers", "A pretrained model")
    check_weights(pinned)
    import transformers

    try:
        with _quiet():
            return getattr(transformers, auto_class).from_pretrained(
                pinned.folder, trust_remote_code=False, local_files_only=True, **settings
            )
    except Exception as error:  # Transformers raises many kinds, by model
        if needed := re.search(
            "timm|torchvision", str(error).replace(str(pinned.folder), "").lower()
        ):
            raise InputError(
                f"`model`: {pinned.name} needs the package {needed[0]}, which Surefoot does not "
                "use. Give a model that Transformers runs alone, such as hf:facebook/dinov2-small "
                "or hf:microsoft/resnet-50."
            ) from error
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"`model`: Transformers' {auto_class} cannot load {pinned.name} ({cause}). Give a "
            "model for this kind of data that needs no code of its own."
        ) from error


def _load_model(pinned: Pinned, reads_text: bool) -> tuple[Any, bool]:
    """The encoder, and whether its pooler has trained weights."""
    model, loaded = load(
        pinned, "AutoModel", use_safetensors=True, dtype=torch.float32, output_loading_info=True
    )
    missing = sorted(loaded["missing_keys"])
    if untrained := [key for key in missing if "pooler" not in key]:
        raise InputError(
            f"`model`: {pinned.name} lacks weights, such as {untrained[0]}. Give another model."
        )
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0  # ViT-MAE hides patches even in eval mode
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    model = getattr(model, "text_model" if reads_text else "vision_model", model)
    needed, data = ("input_ids", "text") if reads_text else ("pixel_values", "images")
    if needed not in inspect.signature(model.forward).parameters:
        raise InputError(f"`model`: {pinned.name} does not read {data}. Give a model that does.")
    if missing and getattr(model, "pooler", None) is not None:
        model.pooler = None
    return model, not missing


def _unpooled_tokens(pinned: Pinned) -> int:
    """How many of a text's first tokens belong to a prompt that is left out of the pooling."""
    if not (pinned.steps and pinned.steps.get("pools_without_prompt")):
        return 0
    tokenizer = load(pinned, "AutoTokenizer")
    ids = tokenizer(pinned.steps["prompt"])["input_ids"]
    return len(ids) - (ids[-1] in tokenizer.all_special_ids)


@contextmanager
def _quiet() -> Iterator[None]:
    """Transformers reports the head that is left out, and draws a bar of its own."""
    from transformers.utils import logging

    settings: Any = logging
    verbosity, had_bar = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield
    finally:
        settings.set_verbosity(verbosity)
        if had_bar:
            settings.enable_progress_bar()
