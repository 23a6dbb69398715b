"""A history as fitted models: the unit-cube encoding, and predictions in the user's units."""
