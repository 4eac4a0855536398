"""Dense linear algebra: least squares, sparse paths, truncation and designs."""
