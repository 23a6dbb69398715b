"""What the models say about a study: what they predict, how far to trust that, and whether more runs are worthwhile."""
