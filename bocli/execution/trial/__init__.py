"""One trial in progress: its folder, its runs, and reading what they gave. It knows nothing of trials.csv."""
