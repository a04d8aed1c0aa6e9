"""Hugging Face models. Only a new run reads one: afterwards its config and weights are cil's."""

import base64
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

from cil_runtime.api.errors import CilError, Reason
from cil_runtime.api.extras import needs_extra
from cil_runtime.model.config import Pretrained


def describe_text_model(name: str) -> Pretrained:
    with _reading(name, "text") as (library, place):
        config = library.AutoConfig.from_pretrained(place, trust_remote_code=False)
        try:
            tokenizer = library.AutoTokenizer.from_pretrained(place, trust_remote_code=False)
            described = tokenizer.backend_tokenizer
        # SigLIP's class is SentencePiece's, but its folder has a tokenizer.json too.
        except (AttributeError, ImportError, ValueError):
            described = library.PreTrainedTokenizerFast.from_pretrained(place).backend_tokenizer
        packed = base64.b64encode(zlib.compress(described.to_str().encode())).decode()
        part = _part(config, "text")
        return Pretrained(config=config.to_json_string(), tokenizer=packed, part=part)


def describe_image_model(name: str) -> Pretrained:
    with _reading(name, "backbone") as (library, place):
        config = library.AutoConfig.from_pretrained(place, trust_remote_code=False)
        # A masked autoencoder hides most patches, even outside training.
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0
        processor, _ = library.ImageProcessingMixin.get_image_processor_dict(place)
        return Pretrained(
            config=config.to_json_string(),
            pixel_mean=processor["image_mean"],
            pixel_deviation=processor["image_std"],
            part=_part(config, "vision"),
        )


def _part(config: Any, sense: str) -> str | None:
    if hasattr(config, f"{sense}_config"):
        return f"{sense}_model"
    return "encoder" if getattr(config, "is_encoder_decoder", False) else None


def build_model(described: Pretrained) -> Any:
    """With random weights, from the library's own code for that type of model."""
    library = _transformers()
    config = library.AutoConfig.for_model(**json.loads(described.config))
    model = library.AutoModel.from_config(config, trust_remote_code=False)
    return model.get_submodule(described.part or "").float()


def build_tokenizer(described: Pretrained, most_tokens: int) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(
        zlib.decompress(base64.b64decode(described.tokenizer or "")).decode()
    )
    tokenizer.no_padding()
    tokenizer.enable_truncation(most_tokens)
    return tokenizer


def copy_weights(model: nn.Module, described: Pretrained, name: str, option: str) -> None:
    with _reading(name, option) as (library, place):
        source = library.AutoModel.from_pretrained(place, trust_remote_code=False)
        model.load_state_dict(source.get_submodule(described.part or "").state_dict())


@contextmanager
def _reading(name: str, option: str) -> Iterator[tuple[Any, str]]:
    library = _transformers()
    try:
        yield library, os.path.expanduser(name)
    except (OSError, ValueError, KeyError, AttributeError, ImportError) as error:
        raise CilError(
            Reason.INVALID_SETTINGS,
            f"spec.model.encoder.options.{option}: {name!r} can't be read as a Hugging Face model "
            f"or a folder that holds one: {type(error).__name__}: {str(error)[:400]}",
        ) from error


def _transformers() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        import transformers
    except ModuleNotFoundError as error:
        raise needs_extra("pretrained", "transformers") from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
