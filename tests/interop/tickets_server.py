"""A small server on the official Python SDK, with state and a question, for `shell` to explore."""

import uuid
from typing import Annotated, Literal

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("tickets", version="1.0.0", log_level="WARNING")
tickets: dict[str, "Ticket"] = {}


class Ticket(BaseModel):
    id: str
    title: str
    priority: str


class Confirmation(BaseModel):
    confirm: bool


def confirm() -> Elicit[Confirmation]:
    return Elicit("Really close it?", Confirmation)


@server.tool()
def create_ticket(title: str, priority: Literal["low", "high"] = "low") -> Ticket:
    """Opens a ticket."""
    ticket = Ticket(id=str(uuid.uuid4()), title=title, priority=priority)
    tickets[ticket.id] = ticket
    return ticket


@server.tool()
def get_ticket(id: str) -> Ticket:
    """Gives a ticket."""
    return tickets[id]


@server.tool()
def close_ticket(id: str, answer: Annotated[Confirmation, Resolve(confirm)]) -> str:
    """Closes a ticket, if the user agrees."""
    return f"Closed {tickets.pop(id).title}." if answer.confirm else "Left open."


server.run()
