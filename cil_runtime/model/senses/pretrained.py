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
        config = _config(library, place)
        tokenizer = library.AutoTokenizer.from_pretrained(place, trust_remote_code=False)
        packed = zlib.compress(tokenizer.backend_tokenizer.to_str().encode())
        return Pretrained(config=config, tokenizer=base64.b64encode(packed).decode())


def describe_image_model(name: str) -> Pretrained:
    with _reading(name, "backbone") as (library, place):
        config = _config(library, place)
        processor, _ = library.ImageProcessingMixin.get_image_processor_dict(place)
        mean, deviation = processor["image_mean"], processor["image_std"]
        return Pretrained(config=config, pixel_mean=mean, pixel_deviation=deviation)


def build_model(described: Pretrained) -> nn.Module:
    """With random weights, from the library's own code for that type of model."""
    library = _transformers()
    config = library.AutoConfig.for_model(**json.loads(described.config))
    model: nn.Module = library.AutoModel.from_config(config, trust_remote_code=False)
    return model.float()


def build_tokenizer(described: Pretrained, most_tokens: int) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(
        zlib.decompress(base64.b64decode(described.tokenizer or "")).decode()
    )
    tokenizer.no_padding()
    tokenizer.enable_truncation(most_tokens)
    return tokenizer


def copy_weights(model: nn.Module, name: str, option: str) -> None:
    with _reading(name, option) as (library, place):
        source = library.AutoModel.from_pretrained(place, trust_remote_code=False)
        model.load_state_dict(source.state_dict())


def _config(library: Any, place: str) -> str:
    config = library.AutoConfig.from_pretrained(place, trust_remote_code=False)
    return str(config.to_json_string())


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
