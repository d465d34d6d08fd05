"""All but beyond_stock keep to what stock ggml's CPU back end computes correctly."""

from differential.cases import (
    attention,
    beyond_stock,
    custom,
    elementwise,
    hyper_connection,
    image,
    matrix,
    movement,
    recurrent,
    rows,
    sparse_attention,
)
from differential.registry import cases_of

__all__ = [
    "attention",
    "beyond_stock",
    "cases_of",
    "custom",
    "elementwise",
    "hyper_connection",
    "image",
    "matrix",
    "movement",
    "recurrent",
    "rows",
    "sparse_attention",
]
