"""What runs in the measured process.

It is imported there under a name of its own, without the rest of `sampler`, because every import
is slow under valgrind.
"""
