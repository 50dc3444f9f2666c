"""Codecs for the providers' wire formats."""

from agentrewind.plugin import Codec, hookimpl


@hookimpl
def agentrewind_codecs() -> list[Codec]:
    # Imported here, so that a command that reads no traffic does not pay for them.
    from agentrewind_plugins.codecs.anthropic import AnthropicCodec
    from agentrewind_plugins.codecs.chat import ChatCodec, OpenRouterCodec
    from agentrewind_plugins.codecs.gemini import GeminiCodec
    from agentrewind_plugins.codecs.responses import ResponsesCodec

    return [ChatCodec(), ResponsesCodec(), OpenRouterCodec(), AnthropicCodec(), GeminiCodec()]
