"""What every other folder needs: errors and checks, files, progress bars and optional extras."""
