"""The paper's Universal Sentence Encoder, or any SavedModel from texts to vectors."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch

from textattack_bff.devices import default_device
from textattack_bff.errors import InputError, first_line


class TensorFlowEncoder:
    def __init__(self, handle: str) -> None:
        try:
            import tensorflow
            import tensorflow_hub
        except ImportError as error:
            raise InputError(
                f"this encoder needs tensorflow-hub ({first_line(error)}); "
                'install textattack-bff with its extra: pip install ".[use]"'
            ) from error
        self._tensorflow = tensorflow
        self._device = _claim_device(tensorflow.config)
        with tensorflow.device(self._device):
            self._model = tensorflow_hub.load(handle)

    def __call__(self, texts: list[str]) -> np.ndarray:
        try:
            with self._tensorflow.device(self._device):
                return np.asarray(self._model(self._tensorflow.constant(texts)))
        except self._tensorflow.errors.ResourceExhaustedError as error:
            raise torch.OutOfMemoryError(first_line(error)) from error


def _claim_device(config: Any) -> str:
    """TensorFlow's name for the device that torch uses in this process."""
    device = default_device()
    gpus = config.list_physical_devices("GPU")
    own = gpus[device.index : device.index + 1] if device.type == "cuda" else []
    # TensorFlow otherwise takes all the memory of every GPU. Once it has started, it refuses these
    # settings, and those of the program that started it stand.
    with suppress(RuntimeError):
        config.set_visible_devices(own, "GPU")
        for gpu in own:
            config.experimental.set_memory_growth(gpu, True)
    visible = config.get_visible_devices("GPU")
    return next((f"/GPU:{visible.index(gpu)}" for gpu in own if gpu in visible), "/CPU:0")
