"""Where, and by how much, diffusion measures differ along white-matter tracts.

The public names are listed in ``__init__.pyi``. Each is imported on first use, so that the baseline never
loads torch, DIPY or Numba.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
