"""The reproduction report: rerun the papers' experiments, store our figures, and set them beside the published ones.

- What to run: `experiments.toml`, which `experiments` reads.
- What the papers say: `published.toml` has their figures, and the row of ours that answers each; `claims` reads it.
- Running: `runner` trains and scores, `results` stores, and `fingerprint` tells when a stored result is stale.
- Reporting: `estimates` gives intervals, `tables` prints our figures, and `report` gives the verdicts.
"""
