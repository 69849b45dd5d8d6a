"""Reading the files that hold people's choices, and the parts that all their analyses share."""
