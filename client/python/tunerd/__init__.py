"""Tuned cuDNN convolutions for PyTorch.

import tunerd
tunerd.enable()  # Before torch is imported.
import torch
"""

from tunerd._client import Client, Layer, Row
from tunerd._enable import enable
from tunerd._programs import Error

__all__ = ["Client", "Error", "Layer", "Row", "enable"]
