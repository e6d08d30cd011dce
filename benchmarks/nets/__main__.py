"""Neural nets: learning curves, what learning loss owes to each part, and the cost of a query.

    python -m benchmarks.nets --data DIR [--save] [--cache DIR] [PART ...]

DIR holds images/mnist.npz and images/cifar10.npz, each with uint8 images X and labels y, and
regression/california_housing.csv.gz. Times are CPU seconds on one thread.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from threadpoolctl import threadpool_limits

from benchmarks._report import parser
from benchmarks.nets import ablation, curves, ranking, speed

MEASURES = {"ranking": ranking.measure, "speed": speed.measure}
PARTS = [*curves.CURVES, "ablation", *MEASURES]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)}")
    options.add_argument("--cache", type=Path, help="a folder that keeps each finished curve")
    args = options.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        options.error(f"unknown part {unknown.pop()!r}: choose from {', '.join(PARTS)}")
    torch.set_num_threads(1)
    with threadpool_limits(1), TemporaryDirectory() as scratch:
        cache = args.cache or Path(scratch)  # the ablation shares curves with other parts
        for part in args.parts or PARTS:
            if part in MEASURES:
                MEASURES[part](args.data, save=args.save)
            elif part == "ablation":
                ablation.compare(args.data, cache, save=args.save)
            else:
                curves.compare(part, args.data, cache, save=args.save)


if __name__ == "__main__":
    main()
