"""Handles one alert through the official MCP client. Usage: mcp_client.py BINARY WORKSPACE"""

import asyncio
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main(binary, workspace):
    server = StdioServerParameters(command=binary, args=["-C", workspace, "mcp"])
    async with stdio_client(server) as (read, write), ClientSession(read, write) as session:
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
