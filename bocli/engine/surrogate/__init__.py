"""The data set of a study, and the models that are fitted to it."""
