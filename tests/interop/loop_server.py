"""A server on the official Python SDK, with progress and a question, to record and replay."""

from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("bakery", version="1.2.3", instructions="Order bread here.")


class Customer(BaseModel):
    name: str


def ask_name() -> Elicit[Customer]:
    return Elicit("Who is it for?", Customer)


@server.tool()
def echo(message: str) -> str:
    """Repeats a message."""
    return f"Echo: {message}"


@server.tool()
async def bake(ctx: Context) -> str:
    """Bakes in three steps."""
    for step in (1, 2, 3):
        await ctx.report_progress(step, 3)
    return "Baked."


@server.tool()
def order(customer: Annotated[Customer, Resolve(ask_name)]) -> str:
    """Takes an order."""
    return f"One loaf for {customer.name}."


server.run()
