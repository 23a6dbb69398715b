"""What is varied and wanted, and what a history says of that with no model: its cost, trust and best trials."""
