"""Statistics, figures and HTML reports. Matplotlib loads only when a page is written."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
