"""The fork server imports this last. It does once what every fork would otherwise repeat."""

import gc

from pydantic import BaseModel

from cil_runtime.api.base import Struct


def _build_models(base: type[BaseModel]) -> None:
    for model in base.__subclasses__():
        model.model_rebuild(raise_errors=False)
        _build_models(model)


_build_models(Struct)
# A collection in a fork would otherwise visit, and so copy, every object made so far.
gc.freeze()
