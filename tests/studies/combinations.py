"""Many random combinations. Run: python -m tests.studies.combinations 5000 [first seed]"""

import re
import sys
import traceback
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tests.combinations import check, drawn
from tests.studies.calibration import quietly


def outcome(seed):
    try:
        refusal = check(seed)[1]
    except Exception as error:
        frames = [
            f for f in traceback.extract_tb(error.__traceback__) if "-packages" not in f.filename
        ]
        where = f"{frames[-1].filename.rpartition('/')[2]}:{frames[-1].lineno}"
        return f"FAILED at {where}: {type(error).__name__} {str(error).strip()[:70]}"
    return "worked" if refusal is None else f"refused: {re.sub(r'[0-9]+', 'n', refusal)[:70]}"


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0)[:2]
    seeds, found = range(first, first + count), defaultdict(list)
    with ProcessPoolExecutor(initializer=quietly) as pool:
        for seed, each in zip(seeds, pool.map(outcome, seeds, chunksize=10)):
            found[each].append(seed)
    for each, own in sorted(found.items()):
        print(len(own), each)
        for seed in own[:6] if each.startswith("FAILED") else ():
            print("   ", seed, drawn(np.random.default_rng(seed)))
