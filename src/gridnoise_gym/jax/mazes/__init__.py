"""The games on generated mazes, with their rules in JAX and the board as data."""
