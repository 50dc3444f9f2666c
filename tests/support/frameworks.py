"""The environments that hold agent frameworks, and a model that plays along with all of them."""

import base64
import json
import os
import struct

from agentrewind.plugin import Reply, ToolRequest
from support.upstream import prompt_of

AGENT_PACKAGES = ("langgraph", "langgraph-checkpoint-sqlite", "langchain", "langchain-openai", "openai-agents")
AGENT_PACKAGES += ("pydantic-ai-slim[openai]", "autogen-agentchat", "autogen-ext[openai,diskcache]", "lazy-loader")
MEMORY_PACKAGES = ("dspy==3.5.1", "mem0ai==2.2.1", "agno[sqlite]==3.1.10", "llama-index-core==0.14.26")
MEMORY_PACKAGES += ("llama-index-llms-openai", "llama-index-embeddings-openai")
NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MEM0_TELEMETRY": "False",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
_VECTOR = [0.5] * 4


def play_along(request):
    """Calls the first tool once in each turn. Every text is new, and every embedding is the same."""
    body, new = request.body.json(), os.urandom(4).hex()
    if request.path.endswith("/embeddings"):
        return _embeddings(body)
    prompt = prompt_of(request)
    tools, last = {tool.name: tool for tool in prompt.tools}, prompt.messages[-1]
    has_used_one = any(message.role == "tool" for message in prompt.messages)
    if tools and last.role != "tool":
        tool = tools.get("submit" if has_used_one else "") or tools.get("add_memory") or prompt.tools[0]
        args = dict.fromkeys(tool.parameters["required"][:1], f"Answer {new}")
        return Reply(tool_calls=[ToolRequest(name=tool.name, args=args, id=f"call_{new}")])
    if "<answer>" in last.content:
        return f"<answer>\nAnswer {new}\n</answer>"
    if body.get("response_format"):
        return json.dumps({"memory": [{"text": f"Likes pears {new}"}]})
    return f"Answer {new}"


def _embeddings(body):
    is_packed = body.get("encoding_format") == "base64"
    vector = base64.b64encode(struct.pack("4f", *_VECTOR)).decode() if is_packed else _VECTOR
    count = len(body["input"]) if isinstance(body["input"], list) else 1
    data = [{"object": "embedding", "index": index, "embedding": vector} for index in range(count)]
    return {"object": "list", "model": body["model"], "data": data, "usage": {"prompt_tokens": 1, "total_tokens": 1}}
