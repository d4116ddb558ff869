"""Can a GluonTS forecast be trusted, and does one model really beat another?"""

import lazy_loader

__version__ = "0.3.0"
# The public names are listed in __init__.pyi. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
