"""The user's solver before anything runs: its template, commands and scripts, and the setup that they make up."""
