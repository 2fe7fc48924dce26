"""The cache that the tests share with the machine's own `space`."""

import os

from core.host.cache import Cache
from space import settings

CACHE_DIR = settings.load({}, os.environ, None).cache_dir
CACHE = Cache(CACHE_DIR)
