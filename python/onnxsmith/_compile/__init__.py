"""The parts of the `torch.compile` backend. They import torch."""
