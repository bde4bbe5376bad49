"""Evaluate LLM agents on bug fixing. __init__.pyi declares the API; the modules are private."""

import lazy_loader

__version__ = "0.1.0"

# Imported on first use, so that --help does not wait for git, Docker and the rest.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
