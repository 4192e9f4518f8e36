"""Compiled loops for training on a few CPU cores, where they are faster than PyTorch's own."""
