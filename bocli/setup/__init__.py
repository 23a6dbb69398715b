"""All that decides a result apart from the design: the template, the command and the scripts. It runs nothing."""
