"""What is written to disk: results, their distributions and journals."""
