"""Replaying boards by their exact regret, and by its usual stand-ins."""
