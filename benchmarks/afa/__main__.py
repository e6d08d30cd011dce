"""Measure AFAClassifier: python -m benchmarks.afa PART [--data DIR]."""

import warnings

import torch
from joblib import Memory
from threadpoolctl import threadpool_limits

from benchmarks._report import parser
from benchmarks.afa import real, speed, synthetic

SYNTHETIC = {
    "variants": synthetic.variants,
    "noise": synthetic.noise,
    "gate": synthetic.gate,
    "speed": speed.speed,
}


def main() -> None:
    options = parser(__doc__, needs_data=False)
    options.add_argument("part", choices=[*SYNTHETIC, "real", "spambase"])
    options.add_argument("--cache", help="a folder that keeps finished runs, to resume from")
    options.add_argument("--splits", type=int, default=3, help="how many, for 'real'")
    options.add_argument("--max-steps", type=int, help="in place of the default, for 'real'")
    args = options.parse_args()
    if args.part not in SYNTHETIC and args.data is None:
        options.error(f"{args.part!r} needs --data")
    warnings.filterwarnings("ignore", "The model|mean_cost is")  # the tables show what these say
    torch.set_num_threads(1)
    memory = Memory(args.cache, verbose=0)
    with threadpool_limits(1):
        if args.part == "real":
            steps = args.max_steps or "auto"
            real.compare(args.data, memory, n_splits=args.splits, max_steps=steps, save=args.save)
        elif args.part == "spambase":
            real.spambase(args.data, memory, save=args.save)
        else:
            SYNTHETIC[args.part](memory, save=args.save)


if __name__ == "__main__":
    main()
