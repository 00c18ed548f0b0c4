"""The least that an aiomqtt subscriber can do: unpack each payload. Prints its count on any other topic."""

import asyncio
import sys

import aiomqtt
import msgpack


async def main(port: int) -> None:
    async with aiomqtt.Client("127.0.0.1", port) as client:
        await client.subscribe([("tsa/frames/#", 0), ("count", 0)])
        print("subscribed", flush=True)
        count = 0
        async for message in client.messages:
            if message.payload:
                msgpack.unpackb(message.payload)
                count += 1
            else:
                print(count, flush=True)


asyncio.run(main(int(sys.argv[1])))
