"""The update rule of each reference tabular learner, one to a file."""
