"""Capture and the reference runs. They import torch, so they load only when first needed."""
