"""The parts of `bocli run`: its workers, its stopping rules and its signals; and looking on from outside."""
