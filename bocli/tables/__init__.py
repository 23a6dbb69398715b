"""Text tables as solvers and spreadsheets write them."""
