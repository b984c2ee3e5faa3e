"""A fit to Parquet data that is larger than the workers' memory limits together."""

import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import sigmodels as sg

FILES, ROWS, PREDICTORS, LIMIT = 60, 100_000, 100, 1e9
TRUTH = np.cos(np.arange(PREDICTORS))


def write(folder):
    for number in range(FILES):
        rng = np.random.default_rng(number)
        x = rng.standard_normal((ROWS, PREDICTORS)) + rng.standard_normal((ROWS, 1))
        part = pd.DataFrame(x).add_prefix("x").assign(y=x @ TRUTH + rng.standard_normal(ROWS))
        part.to_parquet(folder / f"{number:03}.parquet", compression=None, use_dictionary=False)


def main():
    with tempfile.TemporaryDirectory() as name:
        write(Path(name))
        with (
            LocalCluster(
                n_workers=2,
                threads_per_worker=1,
                memory_limit=LIMIT,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            ) as cluster,
            Client(cluster),
        ):
            data, size = dd.read_parquet(name), FILES * ROWS * (PREDICTORS + 1) * 8
            print(
                f"{FILES * ROWS:,} x {PREDICTORS}: {size / 1e9:.1f} GB, "
                f"on two workers limited to {LIMIT / 1e9:g} GB each"
            )
            for select in ("test", "cv"):
                start = time.perf_counter()
                res = sg.sr("y ~ .", data, select=select)
                error = np.abs(res.params.to_numpy()[1:] - TRUTH).max()
                print(
                    f"select={select}: {time.perf_counter() - start:.1f} s; "
                    f"largest error of a coefficient {error:.4f}"
                )


if __name__ == "__main__":
    main()
