"""All but beyond_stock keep to what stock ggml's CPU back end computes correctly."""

from differential.cases import attention, beyond_stock, custom, elementwise, image, matrix, movement, recurrent, rows
from differential.registry import CASES

__all__ = [
    "CASES",
    "attention",
    "beyond_stock",
    "custom",
    "elementwise",
    "image",
    "matrix",
    "movement",
    "recurrent",
    "rows",
]
