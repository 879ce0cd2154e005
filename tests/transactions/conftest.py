import os

# They were for this process. The servers must still report their leaks.
for variable in ("LD_PRELOAD", "ASAN_OPTIONS"):
    os.environ.pop(variable, None)
