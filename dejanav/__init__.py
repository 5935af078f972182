"""Exploration and object-goal navigation with a memory that lasts.

The public API is listed in ``__init__.pyi``. Each name is imported when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
