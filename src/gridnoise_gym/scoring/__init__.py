"""Turning an agent into a policy, and finding that policy's return and score."""
