"""The providers that get a route of their own."""

from collections.abc import Mapping

from agentrewind.plugin import Provider, Request, hookimpl


class OpenAI(Provider):
    name = "openai"
    aliases = ("openai-chat",)
    default_upstream = "https://api.openai.com/v1"
    url_variables = {"OPENAI_BASE_URL": "", "OPENAI_API_BASE": ""}
    key_variables = ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "CODEX_API_KEY")
    rerun_variables = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
    trace_url = "https://api.openai.com/v1/traces/ingest"
    tracing_clients = ("Agents/",)
    extra_ca_variables = ("CODEX_CA_CERTIFICATE",)
    hosts = ("api.openai.com", "*.api.openai.com", "chatgpt.com")
    secret_headers = ("openai-organization", "openai-project", "chatgpt-account-id")
    codec = "openai-chat"
    model_prefixes = ("",)  # Most hosts accept this format, so it is used for any model that no provider claims.


class Anthropic(Provider):
    name = "anthropic"
    default_upstream = "https://api.anthropic.com"
    url_variables = {"ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_BASE": "", "ANTHROPIC_API_URL": ""}
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    hosts = ("api.anthropic.com",)
    secret_headers = ("anthropic-organization-id",)
    codec = "anthropic"
    model_prefixes = ("claude",)

    def url(self, upstream: str, request: Request, environ: Mapping[str, str]) -> str:
        # Vercel's SDK expects the version in the base URL; the official ones add it themselves.
        if upstream == self.default_upstream and request.path.startswith("/messages"):
            upstream += "/v1"
        return super().url(upstream, request, environ)

    def credentials(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}


class Gemini(Provider):
    name = "gemini"
    default_upstream = "https://generativelanguage.googleapis.com"
    url_variables = {"GOOGLE_GEMINI_BASE_URL": "", "GEMINI_API_BASE": "/v1beta"}
    key_variables = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")
    hosts = ("generativelanguage.googleapis.com",)
    secret_query_keys = ("key",)
    codec = "gemini"
    model_prefixes = ("gemini", "gemma")

    def credentials(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}


class Vertex(Provider):
    name = "vertex"
    default_upstream = "https://aiplatform.googleapis.com"
    url_variables = {"GOOGLE_VERTEX_BASE_URL": "", "ANTHROPIC_VERTEX_BASE_URL": "/v1"}
    hosts = ("aiplatform.googleapis.com", "*-aiplatform.googleapis.com")
    secret_query_keys = ("key",)
    codec = "gemini"

    def url(self, upstream: str, request: Request, environ: Mapping[str, str]) -> str:
        # Each region has a host of its own.
        region = request.path.partition("/locations/")[2].partition("/")[0]
        if upstream == self.default_upstream and region.replace("-", "").isalnum() and region != "global":
            upstream = f"https://{region}-aiplatform.googleapis.com"
        return super().url(upstream, request, environ)


class OpenRouter(Provider):
    name = "openrouter"
    aliases = ("openrouter-chat",)
    default_upstream = "https://openrouter.ai/api/v1"
    url_variables = {"OPENROUTER_BASE_URL": "", "OPENROUTER_API_BASE": ""}
    key_variables = ("OPENROUTER_API_KEY",)
    hosts = ("openrouter.ai",)
    codec = "openrouter"


class Azure(Provider):
    name = "azure"
    url_variables = {"AZURE_OPENAI_ENDPOINT": "", "AZURE_API_BASE": ""}
    key_variables = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_API_KEY")
    hosts = ("*.openai.azure.com", "*.services.ai.azure.com", "*.cognitiveservices.azure.com")
    codec = "openai-chat"

    def redirects(self, environ: Mapping[str, str]) -> bool:
        return False  # Some clients choose Azure as soon as its variables exist.

    def credentials(self, key: str) -> dict[str, str]:
        return {"api-key": key}


class Compatible(Provider):
    """Any other host that speaks OpenAI's formats."""

    name = "compatible"
    aliases = ("openai-compatible",)
    url_variables = {"COMPATIBLE_BASE_URL": ""}
    key_variables = ("COMPATIBLE_API_KEY",)
    # LiteLLM is a client for all of these hosts. Without these variables, it downloads two tables when it starts.
    variables = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    hosts = (
        "*.githubcopilot.com",
        "*.xiaomimimo.com",
        "ai-gateway.vercel.sh",
        "api.cerebras.ai",
        "api.cohere.com",
        "api.deepinfra.com",
        "api.deepseek.com",
        "api.fireworks.ai",
        "api.groq.com",
        "api.kimi.com",
        "api.minimax.io",
        "api.minimaxi.com",
        "api.mistral.ai",
        "api.moonshot.ai",
        "api.moonshot.cn",
        "api.perplexity.ai",
        "api.together.xyz",
        "api.x.ai",
        "api.z.ai",
        "dashscope*.aliyuncs.com",
        "gateway.ai.cloudflare.com",
        "integrate.api.nvidia.com",
        "router.huggingface.co",
    )
    codec = "openai-chat"


@hookimpl
def agentrewind_providers() -> list[Provider]:
    return [OpenAI(), Anthropic(), Gemini(), Vertex(), OpenRouter(), Azure(), Compatible()]
