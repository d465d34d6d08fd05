"""All but extremes keep to what stock ggml's CPU back end computes correctly."""

from differential.cases import (
    attention,
    custom,
    elementwise,
    extremes,
    hyper_connection,
    image,
    matrix,
    movement,
    recurrent,
    rows,
    sparse_attention,
    unusual_inputs,
)
from differential.registry import cases_of

__all__ = [
    "attention",
    "cases_of",
    "custom",
    "elementwise",
    "extremes",
    "hyper_connection",
    "image",
    "matrix",
    "movement",
    "recurrent",
    "rows",
    "sparse_attention",
    "unusual_inputs",
]
