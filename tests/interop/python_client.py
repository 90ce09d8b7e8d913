"""Uses the server through the official Python client, and prints the revision spoken.

Arguments: the client's mode, and a URL or the binary.
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters, types


async def fill_in(_context, _params):
    return types.ElicitResult(action="accept", content={"score": 0.25})


async def main(mode, target):
    if not target.startswith("http"):
        target = StdioServerParameters(command=target, args=["serve"], env=dict(os.environ))
    async with Client(target, mode=mode, elicitation_callback=fill_in) as client:

        async def text(tool, **arguments):
            return (await client.call_tool(tool, arguments)).content[0].text

        assert "add_note" in [tool.name for tool in (await client.list_tools()).tools]
        assert await text("add_note", title="Plan", body="Ship it") == "Saved plan."
        assert (await client.read_resource("notes:///plan")).contents[0].text == "Ship it"
        assert len((await client.get_prompt("test_simple_prompt")).messages) == 1
        assert '"score":0.25' in await text("test_elicitation_sep1034_defaults")
        print((await client.call_tool("inspect_request", {})).structured_content["revision"])


asyncio.run(main(*sys.argv[1:]))
