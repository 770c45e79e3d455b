"""Train GRU attention translation models, and export them to BLEU-checked ONNX."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mt_dist.errors import (
    CheckFailedError,
    DivergenceError,
    InputError,
    OutOfMemoryError,
    RankTimeoutError,
    StorageError,
    TrainingInterrupted,
)
from mt_dist.version import __version__

if TYPE_CHECKING:
    from mt_dist.api import check_bundle, evaluate_models, export_model, prepare_data, train_model
    from mt_dist.console import log_to_console
    from mt_dist.export.upload import upload_bundle
    from mt_dist.inference.translator import Translator
    from mt_dist.text.details import DetailedTranslation
    from mt_dist.text.glossary import Glossary

# onnxruntime reads this when it is imported, by any module of this package or by a dependency.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "CheckFailedError",
    "DetailedTranslation",
    "DivergenceError",
    "Glossary",
    "InputError",
    "OutOfMemoryError",
    "RankTimeoutError",
    "StorageError",
    "TrainingInterrupted",
    "Translator",
    "__version__",
    "check_bundle",
    "evaluate_models",
    "export_model",
    "log_to_console",
    "prepare_data",
    "train_model",
    "upload_bundle",
]

# Imported on first use, so that `mt-dist --help` does not load numpy.
_MODULE_BY_NAME = {
    "DetailedTranslation": "text.details",
    "Glossary": "text.glossary",
    "Translator": "inference.translator",
    "check_bundle": "api",
    "evaluate_models": "api",
    "export_model": "api",
    "log_to_console": "console",
    "prepare_data": "api",
    "train_model": "api",
    "upload_bundle": "export.upload",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"mt_dist.{_MODULE_BY_NAME[name]}"), name)
