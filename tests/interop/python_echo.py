"""Calls `echo` twice in one session of the official Python client, and prints the results.

Arguments: the command that starts the server.
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters


async def main(command, *args):
    server = StdioServerParameters(command=command, args=list(args), env=dict(os.environ))
    async with Client(server, mode="legacy") as client:
        for _ in range(2):
            print((await client.call_tool("echo", {"message": "hi"})).content[0].text)


asyncio.run(main(*sys.argv[1:]))
