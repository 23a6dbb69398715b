"""Choosing the next point: the policy, its local and global moves, acquisitions, and the choice of level."""
