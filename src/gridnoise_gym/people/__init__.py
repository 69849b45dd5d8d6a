"""Reading the files that hold people's choices, and what all their analyses share."""
