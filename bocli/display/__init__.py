"""What `run`, `status` and `check` show in a terminal."""
