"""A product's own MCP server in another language. It keeps sessions, and takes a person's token with each request."""

import sys

from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.dependencies import get_http_request

server = FastMCP("tracker")
notes: list[str] = []


@server.tool(annotations={"readOnlyHint": True})
def who(context: Context) -> dict:
    """Says who is calling."""
    token = get_http_request().headers["authorization"]
    return {"user": token.split("-")[2], "echo": token, "session": context.session_id}


@server.tool
def note(text: str) -> int:
    """Adds a note."""
    if not text:
        raise ToolError("A note needs text")
    notes.append(text)
    return len(notes)


@server.tool(annotations={"readOnlyHint": True})
def get_me() -> str:
    """Has the name of one of the config's own tools."""
    return "upstream"


server.run(transport="http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False, log_level="error")
