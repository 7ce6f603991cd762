"""Drop-in replacements for other tools: changing the import is enough."""
