"""Suggest merges, fixes and removals, and commit those that a person accepts.

Start reading at `plan.suggest`. `ask` adds what a judge can tell, and `apply` makes the commit.
"""
