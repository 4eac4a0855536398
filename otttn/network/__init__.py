"""Tree tensor networks: structure, algebra and evaluation."""
