"""Everything that talks to PyTorch. Nothing imports this until a model is exported."""
