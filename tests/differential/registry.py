"""The list of cases. A case is a function from a Graph to a result, run with every combination of its options."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

# Bounds on the error's root-mean-square, as a part of the result's.
EXACT = 0.0
SINGLE = 2e-6
LONG_SINGLE = 2e-5  # after long chains of single-precision arithmetic
HALF = 1e-3  # where a result, or a value on the way to it in either library, is rounded to 16 bits
BRAIN_HALF = 6e-3
EIGHT_BIT = 1.5e-2  # where activations are quantised

ROUNDING = {"f32": SINGLE, "f16": HALF, "bf16": BRAIN_HALF}

QUANTIZED = [
    *("q1_0", "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k"),
    *("iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s", "iq4_nl", "iq4_xs"),
    *("tq1_0", "tq2_0", "mxfp4", "nvfp4"),
]


@dataclass
class Case:
    build: Callable
    options: dict
    tolerance: float
    unordered: bool
    on_stock: bool
    same_nodes: bool
    only: str | None

    @property
    def name(self):
        return f"{self.build.__name__}({', '.join(f'{key}={value}' for key, value in self.options.items())})"


CASES = []


def cases_of(release):
    return [case for case in CASES if case.only in (None, release)]


def by_kind(options):
    return ROUNDING.get(options.get("kind", "f32"), EIGHT_BIT)


def case(tolerance=by_kind, unordered=False, on_stock=True, same_nodes=True, only=None, **choices):
    """`tolerance` is a bound, or a function of the options. With `unordered`, rows are sorted before comparison.

    `only` names the one release that has what the case uses. A case that is not `on_stock` sets `expected` on its
    graph. Without `same_nodes`, only the result must be stock's.
    """

    def register(build):
        for values in itertools.product(*choices.values()):
            options = dict(zip(choices, values, strict=True))
            bound = tolerance(options) if callable(tolerance) else tolerance
            CASES.append(Case(build, options, bound, unordered, on_stock, same_nodes and on_stock, only))
        return build

    return register
