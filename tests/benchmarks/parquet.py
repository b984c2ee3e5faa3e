"""A fit to Parquet data that is larger than the workers' memory limits together."""

import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import sigmodels as sg
from tests.studies.markdown import table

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
            data, rows = dd.read_parquet(name), []
            for select in ("test", "cv"):
                start = time.perf_counter()
                res = sg.sr("y ~ .", data, select=select)
                error = np.abs(res.params.to_numpy()[1:] - TRUTH).max()
                rows.append([select, f"{time.perf_counter() - start:.1f}", f"{error:.4f}"])
    print(table(pd.DataFrame(rows, columns=["select", "seconds", "worst coefficient's error"])))


if __name__ == "__main__":
    main()
