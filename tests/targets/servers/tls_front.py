"""tls_front.py CERTIFICATE KEY PORT: takes TLS on loopback, and relays it in the clear to PORT."""

import select
import socket
import ssl
import sys

context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1], sys.argv[2])
listener = socket.create_server(("127.0.0.1", 0))
print("ready", listener.getsockname()[1], flush=True)
while True:
    try:
        with (
            context.wrap_socket(listener.accept()[0], server_side=True) as client,
            socket.create_connection(("127.0.0.1", int(sys.argv[3]))) as server,
        ):
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(1 << 16)
                if not data:
                    break
                (server if source is client else client).sendall(data)
    except OSError as error:
        print("failed", error, flush=True)
