"""What the models say of a study: which fits best, what they predict, and whether to go on."""
