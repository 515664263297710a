"""Handles one alert through the official MCP client. Usage: mcp_client.py BINARY WORKSPACE, or URL"""

import asyncio
import os
import sys

import httpx2
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client


def transport(server, workspace=None):
    if workspace:
        return stdio_client(StdioServerParameters(command=server, args=["-C", workspace, "mcp"]))
    headers = {
        "Authorization": f"Bearer {os.environ['SIGNALBOX_TOKEN']}",
        "X-Kn-ID": "supply_chain",
    }
    return streamable_http_client(
        f"{server}/mcp", http_client=httpx2.AsyncClient(headers=headers, trust_env=False)
    )


async def main(*server):
    async with transport(*server) as (read, write), ClientSession(read, write) as session:
        await session.initialize()
        names = {tool.name for tool in (await session.list_tools()).tools}
        assert {"find_skills", "search_schema", "builtin_skill_execute_script"} <= names, names

        instance = {"object_type_id": "material", "instance_identities": [{"sku": "MAT-003"}]}
        found = await session.call_tool("find_skills", instance)
        skill = {"skill_id": found.structured_content["entries"][0]["skill_id"]}
        loaded = await session.call_tool("builtin_skill_load", skill)
        assert loaded.structured_content["skill_md_content"], loaded

        first = await session.call_tool("builtin_skill_execute_script", skill | instance)
        assert not first.is_error and first.structured_content["exit_code"] == 0, first
        second = await session.call_tool("builtin_skill_execute_script", skill | instance)
        assert second.is_error, second


asyncio.run(main(*sys.argv[1:]))
