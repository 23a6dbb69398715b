"""Text, numbers and tables, as solvers print them and as users save them. It knows no config and no study."""
