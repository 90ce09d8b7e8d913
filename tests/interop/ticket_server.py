"""A server on the official Python SDK whose ids, times, durations and paths vary."""

import os
import tempfile
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

server = MCPServer("tickets", version="1.0.0")


class Ticket(BaseModel):
    id: str
    title: str
    status: str
    due: str
    created: datetime


tickets: dict[str, Ticket] = {}


@server.tool()
def create(title: str) -> Ticket:
    """Opens a ticket."""
    status = os.environ.get("FIRST_STATUS", "open")
    now = datetime.now(UTC)
    ticket = Ticket(id=str(uuid.uuid4()), title=title, status=status, due="2020-03-01", created=now)
    tickets[ticket.id] = ticket
    return ticket


@server.tool()
def get(ticket: str) -> Ticket:
    """Fetches a ticket."""
    return tickets[ticket]


@server.tool()
def export() -> str:
    """Writes the tickets to a file."""
    started = time.perf_counter()
    path = Path(tempfile.mkdtemp(), "tickets.csv")
    path.write_text("\n".join(f"{it.id},{it.title}" for it in tickets.values()))
    return f"Wrote {len(tickets)} tickets in {time.perf_counter() - started:.6f}s to {path}"


@server.tool()
def read(path: str) -> str:
    """Reads an export."""
    return Path(path).read_text()


server.run()
