"""numpy and pandas at work, for the given seconds. It prints a round's time."""

import io
import sys
import time

import numpy as np
import pandas as pd

random = np.random.default_rng(1)
print("ready", flush=True)
start, rounds = time.monotonic(), 0
while time.monotonic() < start + float(sys.argv[1]):
    rounds += 1
    matrix = random.normal(size=(500, 500))
    np.linalg.svd(matrix @ matrix.T)
    np.sort(np.abs(np.fft.fft2(matrix)), axis=None)
    sales = pd.DataFrame(
        {"shop": random.integers(500, size=200_000), "price": random.random(200_000)}
    )
    means = sales.groupby("shop").agg(mean=("price", "mean")).reset_index()
    joined = sales.merge(means, on="shop").sort_values("price").head(20_000)
    pd.read_csv(io.StringIO(joined.to_csv()))["shop"].astype(str).str.zfill(5).value_counts()
print((time.monotonic() - start) / rounds)
