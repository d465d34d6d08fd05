"""The cases keep to what stock ggml's CPU back end computes correctly; Tenon accepts more types and layouts."""

from differential.cases import attention, custom, elementwise, image, matrix, movement, recurrent, rows
from differential.registry import CASES

__all__ = ["CASES", "attention", "custom", "elementwise", "image", "matrix", "movement", "recurrent", "rows"]
