"""The least that any asyncio subscriber can do: wake, read the socket, and throw the bytes away."""

import asyncio
import socket
import sys

_CONNECT = b"\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01f"
_SUBSCRIBE_TO_ALL = b"\x82\x06\x00\x01\x00\x01#\x00"


async def main(port: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:

        def read() -> None:
            connection.recv(2**16)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

        connection.sendall(_CONNECT + _SUBSCRIBE_TO_ALL)
        asyncio.get_running_loop().add_reader(connection, read)
        print("subscribed", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
