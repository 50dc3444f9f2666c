"""Makes up conversations, and writes each in the many ways that its provider reads alike."""

import json

from agentrewind.plugin import ModelCall
from support.codecs import post

WORDS = ("parcel", "naïve", 'say "hi"', "two\nlines", " padded ", "snake_case", "1.0")


def conversation(random):
    def words():
        return f"{random.choice(WORDS)} {random.randrange(10**6)}"

    def call():
        args = {"order_id": random.randrange(100), "note": words(), "express": None, "gift": False}
        return {"id": f"call_{random.randrange(10**9)}", "name": random.choice("fg"), "args": args, "result": words()}

    rounds = [[call() for _ in range(random.randint(2, 4))] for _ in range(random.randint(1, 3))]
    schema = {"properties": {"order_id": {"default": None, "minimum": 1}}}
    return {"system": words(), "question": words(), "rounds": rounds, "limit": 100, "temperature": 2, "schema": schema}


class Writer:
    """`spelling` and `order` are the generators that choose how it writes, and how it orders the results."""

    def __init__(self, spelling, order):
        self.spelling, self.order = spelling, order

    def call(self, codec, said):
        path, route, body = getattr(self, codec.replace("-", "_"))(said)
        return ModelCall(request=post(path, self.json(body), route))

    def any_of(self, *choices):
        return self.spelling.choice(choices)

    def maybe(self, **fields):
        return {name: value for name, value in fields.items() if self.any_of(True, False)}

    def json(self, value):
        def varied(value):
            if isinstance(value, dict):
                return {key: varied(value[key]) for key in self.spelling.sample(list(value), len(value))}
            if isinstance(value, list):
                return list(map(varied, value))
            return self.any_of(value, float(value)) if type(value) is int else value

        return json.dumps(varied(value), ensure_ascii=self.any_of(True, False), indent=self.any_of(None, 1))

    def text(self, text, kind="text", **defaults):
        return self.any_of(text, [{"type": kind, "text": text, **self.maybe(**defaults)}])

    def turns(self, said, asked, answered):
        return [
            turn
            for calls in said["rounds"]
            for turn in (*asked(calls), *answered(self.order.sample(calls, len(calls))))
        ]

    def openai_chat(self, said, route="openai"):
        def asked(calls):
            functions = [{"name": call["name"], "arguments": self.json(call["args"])} for call in calls]
            made = [
                {"id": call["id"], "type": "function", "function": function, **self.maybe(index=index)}
                for index, (call, function) in enumerate(zip(calls, functions, strict=True))
            ]
            empty = self.maybe(content=self.any_of(None, ""), refusal=None, annotations=[])
            return [{"role": "assistant", "tool_calls": made, **empty}]

        def answered(calls):
            return [{"role": "tool", "tool_call_id": c["id"], "content": self.text(c["result"])} for c in calls]

        opening = [{"role": "system", "content": self.text(said["system"])}]
        opening += [{"role": "user", "content": self.text(said["question"])}]
        function = {"name": "f", "parameters": said["schema"], **self.maybe(strict=False, description=None)}
        body = {
            "model": "gpt-4o",
            "messages": opening + self.turns(said, asked, answered),
            "tools": [{"type": "function", "function": function}],
            "max_tokens": said["limit"],
            "temperature": said["temperature"],
            **self.maybe(n=1, stream=False, tool_choice="auto", top_p=1, seed=None, stop=[]),
        }
        return "/chat/completions", route, body

    def openrouter(self, said):
        return self.openai_chat(said, "openrouter")

    def openai_responses(self, said):
        def asked(calls):
            return [
                {"type": "function_call", "call_id": c["id"], "name": c["name"], "arguments": self.json(c["args"])}
                | self.maybe(status="completed", id=None)
                for c in calls
            ]

        def answered(calls):
            return [
                {"type": "function_call_output", "call_id": c["id"], "output": self.text(c["result"], "input_text")}
                for c in calls
            ]

        question = {"role": "user", "content": self.text(said["question"], "input_text"), **self.maybe(type="message")}
        body = {
            "model": "gpt-4o",
            "instructions": said["system"],
            "input": [question, *self.turns(said, asked, answered)],
            "tools": [{"type": "function", "name": "f", "parameters": said["schema"]}],
            "max_output_tokens": said["limit"],
            "temperature": said["temperature"],
            **self.maybe(include=[], store=True, text={"format": {"type": "text"}}, previous_response_id=None),
        }
        return "/responses", "openai", body

    def anthropic(self, said):
        def asked(calls):
            uses = [{"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["args"]} for c in calls]
            return [{"role": "assistant", "content": [use | self.maybe(caller={"type": "direct"}) for use in uses]}]

        def answered(calls):
            results = [
                {"type": "tool_result", "tool_use_id": c["id"], "content": self.text(c["result"], citations=None)}
                | self.maybe(is_error=False)
                for c in calls
            ]
            results[-1] |= self.maybe(cache_control={"type": "ephemeral"})
            return [{"role": "user", "content": results}]

        body = {
            "model": "claude-sonnet-4-5",
            "system": self.text(said["system"], cache_control={"type": "ephemeral"}),
            "messages": [{"role": "user", "content": self.text(said["question"])}, *self.turns(said, asked, answered)],
            "tools": [{"name": "f", "input_schema": said["schema"], **self.maybe(type="custom")}],
            "max_tokens": said["limit"],
            "temperature": said["temperature"],
            **self.maybe(stream=False, tool_choice={"type": "auto"}, top_k=None),
        }
        return "/v1/messages", "anthropic", body

    def bedrock_anthropic(self, said):
        body = self.anthropic(said)[2] | {"anthropic_version": "bedrock-2023-05-31"}
        return f"/model/claude{self.any_of(':', '%3A')}0/invoke", "bedrock", body

    def bedrock_converse(self, said):
        def asked(calls):
            uses = [{"toolUse": {"toolUseId": c["id"], "name": c["name"], "input": c["args"]}} for c in calls]
            return [{"role": "assistant", "content": uses}]

        def answered(calls):
            results = [{"toolUseId": c["id"], "content": [{"text": c["result"]}]} for c in calls]
            return [{"role": "user", "content": [{"toolResult": r | self.maybe(status="success")} for r in results]}]

        tools = [{"toolSpec": {"name": "f", "inputSchema": {"json": said["schema"]}}}]
        body = {
            "system": [{"text": said["system"]}],
            "messages": [{"role": "user", "content": [{"text": said["question"]}]}, *self.turns(said, asked, answered)],
            "toolConfig": {"tools": tools, **self.maybe(toolChoice={"auto": {}})},
            "inferenceConfig": {"maxTokens": said["limit"], "temperature": said["temperature"]},
            **self.maybe(additionalModelRequestFields={}),
        }
        return f"/model/nova{self.any_of(':', '%3A')}0/converse", "bedrock", body

    def gemini(self, said):
        def asked(calls):
            name = self.any_of("functionCall", "function_call")
            parts = [{name: {"id": c["id"], "name": c["name"], "args": c["args"]}} for c in calls]
            parts[0]["thoughtSignature"] = self.any_of("a+b/cQ==", "a-b_cQ==")
            return [{"role": "model", "parts": parts}]

        def answered(calls):
            name = self.any_of("functionResponse", "function_response")
            parts = [{name: {"id": c["id"], "name": c["name"], "response": {"result": c["result"]}}} for c in calls]
            return [{"role": "user", "parts": parts}]

        question = {"parts": self.any_of(part := {"text": said["question"]}, [part]), **self.maybe(role="user")}
        config = {
            self.any_of("maxOutputTokens", "max_output_tokens"): said["limit"],
            "temperature": said["temperature"],
        }
        schema = said["schema"] | {"type": self.any_of("object", "OBJECT")}
        body = {
            "systemInstruction": {"parts": [{"text": said["system"]}], **self.maybe(role="system")},
            "contents": [question, *self.turns(said, asked, answered)],
            "tools": [{"functionDeclarations": [{"name": "f", "parameters": schema}]}],
            self.any_of("generationConfig", "generation_config"): config | self.maybe(candidateCount=1),
            **self.maybe(safetySettings=[], toolConfig={"functionCallingConfig": {"mode": "AUTO"}}),
        }
        return f"/{self.any_of('v1', 'v1beta')}/models/m:generateContent", "gemini", body
