"""Direct and mutual recursion, and two functions of one name, with a fixed amount of work."""


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def ping(depth):
    sorted(range(2000))
    return pong(depth - 1) if depth else 0


def pong(depth):
    sum(range(4000))
    return ping(depth - 1) if depth else 0


class Small:
    def __init__(self):
        self.size = sum(range(100))


class Large:
    def __init__(self):
        self.part = Small()


def größe():
    return Large()


fibonacci(12)
ping(9)
größe()
# `profile` stores the script itself, with every kind of constant.
CONSTANTS = [1j, ..., 1 << 70, b"ab"[:1], größe in {1, 2}]
