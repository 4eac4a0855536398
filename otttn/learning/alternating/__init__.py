"""The published method: alternating least squares, with adapted ranks and tree."""
