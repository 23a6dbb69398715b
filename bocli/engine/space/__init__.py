"""The search space: its unit-cube encoding, the feasible region, and designs of experiments."""
