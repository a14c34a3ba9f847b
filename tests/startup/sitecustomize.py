"""Python loads this into the processes that tests start. Like the evenodds command, they then spare the collector
from scanning the tools' millions of objects, which all stay alive."""

import atexit
import gc

gc.set_threshold(200_000, 50, 50)
atexit.register(gc.freeze)
