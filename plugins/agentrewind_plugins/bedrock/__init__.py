"""Amazon Bedrock: a regional host, signed requests and streams of binary frames."""

from agentrewind.plugin import Codec, Provider, hookimpl


@hookimpl
def agentrewind_providers() -> list[Provider]:
    from agentrewind_plugins.bedrock.provider import Bedrock

    return [Bedrock()]


@hookimpl
def agentrewind_codecs() -> list[Codec]:
    from agentrewind_plugins.bedrock.converse import ConverseCodec
    from agentrewind_plugins.bedrock.invoke import InvokeCodec

    return [ConverseCodec(), InvokeCodec()]
