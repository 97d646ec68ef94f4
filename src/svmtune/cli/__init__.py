"""The `svmtune` command: options, progress and printing."""
