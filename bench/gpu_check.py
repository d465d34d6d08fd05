"""On each GPU: tests the ops, compares a model's logits with the CPU's, and times it. It needs no network."""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
from array import array
from pathlib import Path

from random_model import Shape, write_model

ROOT = Path(__file__).resolve().parent.parent
# Of the measured memory bandwidth, in decode.
TARGET_PERCENT = 70
# Each device rounds activations to 8 bits in its own way, and that adds up over the layers. A wrong kernel gives 1.
LOGITS_TOLERANCE = 0.15
TINY = Shape(layers=2, width=128, heads=2, kv_heads=1, feed_forward=256, vocabulary=512)


def output_of(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def logits(tenon: Path, model: Path, device: str) -> list[float]:
    """After one batch and one single token, so that both kinds of product have a part."""
    saved = model.with_suffix(".logits")
    prompt = "abcdefghijklmnopqrstuvwxyz012"
    options = ["-p", prompt, "-b", "32", "-n", "0", "-dev", device, "-ngl", "all"]
    output_of(tenon, "run", "-m", model, *options, "--save-logits", saved)
    return list(array("f", saved.read_bytes()))


def check(device: str, build: Path, model: Path, quick: bool) -> bool:
    tenon = build / "bin/tenon"
    print(f"\n== {device}", flush=True)
    ops = [str(build / "tests/gpu_ops"), "--gtest_brief=1", *(["--gtest_filter=*SumsAndRanks*"] if quick else [])]
    # That program has the back ends linked in, and would look for the CUDA module in its own folder.
    module = str(build / "lib/libtenon-cuda.so") if device.startswith("CUDA") else ""
    environment = {"TENON_CUDA_MODULE": module, **os.environ, "TENON_TEST_DEVICE": device}
    ops_agree = subprocess.run(ops, env=environment, check=False).returncode == 0

    expected = logits(tenon, model, "CPU")
    error = math.dist(logits(tenon, model, device), expected) / math.hypot(*expected)
    logits_agree = error < LOGITS_TOLERANCE

    sizes = ["-p", "8", "-n", "2", "-r", "1"] if quick else ["-n", "128"]
    table = output_of(tenon, "bench", "-m", model, "-dev", device, "-ngl", "all", *sizes)
    share = re.findall(r"^decode .*?(\d+)%", table, re.MULTILINE)[0]
    print(f"\n{table}")
    print(f"{device}: the ops {'agree' if ops_agree else 'DISAGREE'} with the reference back end")
    print(f"{device}: the logits {'agree' if logits_agree else 'DISAGREE'} with the CPU's (off by {error:.2%})")
    print(f"{device}: decode reaches {share}% of the measured bandwidth; the target is {TARGET_PERCENT}%")
    return ops_agree and logits_agree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", help="names from tenon devices (default: every GPU)")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--quick", action="store_true", help="a few ops and a tiny model, for an emulated device")
    options = parser.parse_args()

    listing = output_of(options.build / "bin/tenon", "devices")
    devices = options.devices or re.findall(r"^((?:CUDA|Vulkan)\d+):", listing, re.MULTILINE)
    if not devices:
        sys.exit(f"There is no GPU to check; docs/gpu.md says what one needs. The devices are:\n{listing}")
    with tempfile.TemporaryDirectory(dir=options.build) as folder:
        model = Path(folder) / "random.gguf"
        write_model(model, TINY if options.quick else Shape())
        passed = [check(device, options.build, model, options.quick) for device in devices]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
