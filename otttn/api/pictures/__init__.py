"""Graphs, printouts and progress."""
