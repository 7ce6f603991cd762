"""Exports the samples of PyTorch's OpInfo database, and compares the files with eager PyTorch.

`python -m opinfo --help`, with tests/python on the path, lists the options.
"""
