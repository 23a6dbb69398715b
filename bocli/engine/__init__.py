"""The mathematics: models of a history, the next point, and what the models say. It opens no file, and runs nothing."""
