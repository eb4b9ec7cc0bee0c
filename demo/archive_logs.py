"""Make up a web server's log, then index, compress and sign it.

The work is split between Python code and native libraries (zlib, and OpenSSL
under hashlib), and one native function, the sort, calls back into Python.
"""

import hashlib
import random
import time
import zlib
from collections import Counter
from typing import NamedTuple

PAGES = ["/", "/login", "/search", "/cart", "/checkout", "/help"]
REQUESTS_PER_BATCH = 20_000
SECONDS = 3.0


class Request(NamedTuple):
    client: str
    page: str
    milliseconds: int


def make_requests(chance: random.Random) -> list[Request]:
    return [
        Request(
            client=f"10.0.{chance.getrandbits(4)}.{chance.getrandbits(8)}",
            page=chance.choice(PAGES),
            milliseconds=int(chance.expovariate(1 / 40)),
        )
        for _ in range(REQUESTS_PER_BATCH)
    ]


def client_address(request: Request) -> tuple[int, ...]:
    return tuple(int(part) for part in request.client.split("."))


def format_log(requests: list[Request]) -> bytes:
    lines = [
        f"{request.client} GET {request.page} {request.milliseconds}ms\n"
        for request in sorted(requests, key=client_address)
    ]
    return "".join(lines).encode()


def compress(log: bytes) -> bytes:
    return zlib.compress(log, level=9)


def sign(archive: bytes) -> bytes:
    return hashlib.pbkdf2_hmac("sha256", archive, b"demo", iterations=50_000)


def main() -> None:
    chance = random.Random(0)
    visits: Counter[str] = Counter()
    archives: dict[bytes, bytes] = {}
    while time.process_time() < SECONDS:
        requests = make_requests(chance)
        visits.update(request.page for request in requests)
        archive = compress(format_log(requests))
        archives[sign(archive)] = archive
    kilobytes = sum(map(len, archives.values())) // 1000
    print(f"archived {sum(visits.values())} requests in {kilobytes} kB")


if __name__ == "__main__":
    main()
