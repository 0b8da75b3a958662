"""Tuned cuDNN convolutions for PyTorch.

import tunerd
tunerd.enable()  # Before torch is imported.
import torch
"""

from tunerd._client import Client, Row
from tunerd._enable import enable
from tunerd._layer import Layer
from tunerd._programs import Error
from tunerd._readers import layers

__all__ = ["Client", "Error", "Layer", "Row", "__version__", "enable", "layers"]
__version__ = "0.1.0"
