"""What faces the user: the commands, the HTML report and the Python `Optimizer`."""
