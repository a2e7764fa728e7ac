"""`make bench`. To run only some: python benchmarks throughput queries --repeats 1"""

import argparse
import importlib
import sys

import joblib
import torch

NAMES = ("throughput", "queries", "deployed", "many_sites", "memory")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()
if set(options.names) - set(NAMES):
    parser.error(f"choose from {', '.join(NAMES)}")
sys.stdout.reconfigure(line_buffering=True)
gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
cpu = f"{joblib.cpu_count()} {torch.backends.cpu.get_cpu_capability()} cores"
print(f"{cpu}, {gpu}, torch {torch.__version__}. Median (least to most) of {options.repeats}.")
for name in options.names or NAMES:
    importlib.import_module(name).main(options.repeats)
