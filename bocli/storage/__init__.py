"""A study on disk: the CSV, the manifest, the locks, and other tools' tables."""
