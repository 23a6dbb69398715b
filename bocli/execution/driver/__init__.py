"""Many trials: the loop of `bocli run`, its workers and its rules, and following or steering it from outside."""
