"""Probe and erase concepts in transformer models. The public interface is the names in `__init__.pyi`."""

import lazy_loader

# Each name is imported on first use, so that `unprobe --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
