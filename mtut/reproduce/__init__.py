"""The reproduction report: rerun the papers' experiments, store our figures, and set them beside the published ones.

- What to run: `experiments` and `ablations`, written as `rows`.
- What the papers say: `published` has their figures, and `claims` says which of our rows answers each.
- Running: `runner` trains and scores, `results` stores, and `fingerprint` tells when a stored result is stale.
- Reporting: `tables` prints our figures, and `report` gives the verdicts.
"""
