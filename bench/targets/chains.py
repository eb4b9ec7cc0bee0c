"""Runs two chains of calls by turns. A stack is possible only if it is the start of one of them."""

DEPTH = 20

for chain in "ab":
    source = "".join(f"def {chain}{n}():\n    {chain}{n + 1}()\n" for n in range(DEPTH))
    exec(compile(f"{source}def {chain}{DEPTH}():\n    sum(range(100))", __file__, "exec"))

print("ready", flush=True)
while True:
    a0()  # noqa: F821
    b0()  # noqa: F821
