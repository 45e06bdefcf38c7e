"""Selection of the generator class, from the settings or from a model file."""

import torch

from ctsyn_core.generators.base import GeneratorContext, GeneratorState, TableGenerator
from ctsyn_core.generators.compact import CompactGenerator
from ctsyn_core.generators.empty import EmptyGenerator
from ctsyn_core.generators.paper import PaperGenerator
from ctsyn_core.model.backbone import Backbone
from ctsyn_core.progress import ProgressCallback
from ctsyn_core.table.features import FloatArray

GENERATOR_CLASSES: list[type[TableGenerator]] = [CompactGenerator, PaperGenerator, EmptyGenerator]
_CLASSES_BY_NAME = {generator_class.name: generator_class for generator_class in GENERATOR_CLASSES}


def fit_generator(context: GeneratorContext, values: FloatArray, progress: ProgressCallback) -> TableGenerator:
    """The result is rebuilt from its stored state, so it samples exactly the rows that a saved copy does."""
    settings = context.settings
    name = Backbone.load(settings.checkpoint).preset.architecture if settings.checkpoint else settings.preset
    generator = _CLASSES_BY_NAME[name if context.codec.features else "empty"].fit(context, values, progress)
    return load_generator(generator.name, context, generator.get_state())


def load_generator(name: str, context: GeneratorContext, state: GeneratorState) -> TableGenerator:
    header, tensors = state
    # BLAS rounds differently for different strides and alignments, so each tensor is copied to one layout.
    tensors = {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in tensors.items()}
    return _CLASSES_BY_NAME[name].from_state(context, (header, tensors))
