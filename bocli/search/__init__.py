"""Choosing the next point: the policy, its local and global moves, the choice of level, and the strategy over them."""
