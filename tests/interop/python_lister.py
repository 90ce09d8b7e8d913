"""Lists and calls server-everything through the official Python client, with its defaults.

Arguments: the command that starts the server.
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters


async def main(command, *args):
    server = StdioServerParameters(command=command, args=list(args), env=dict(os.environ))
    async with Client(server) as client:
        await client.list_tools()
        await client.call_tool("echo", {"message": "hello"})
        await client.list_prompts()
        await client.get_prompt("simple-prompt")
        await client.call_tool("get-sum", {"a": 1, "b": 2})


asyncio.run(main(*sys.argv[1:]))
