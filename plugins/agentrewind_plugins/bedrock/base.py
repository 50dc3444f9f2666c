"""What Bedrock's APIs share: the model in the path, binary streams, and the shape of an error."""

from collections.abc import Mapping
from urllib.parse import unquote

from agentrewind.plugin import Frame, JsonCodec, Reply, Request, Response, as_object, as_text, json_response, try_loads
from agentrewind_plugins.bedrock import eventstream
from agentrewind_plugins.values import Json

_ERROR_TYPES = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


class BedrockCodec(JsonCodec):
    model_in_path = r"/model/(.+)/(?:converse|converse-stream|invoke|invoke-with-response-stream)$"

    def document(self, frame: Frame) -> Json:
        """Returns what `read_reply` gets for one event of a stream."""
        return as_object(try_loads(frame.text))

    def streams(self, request: Request, body: Json) -> bool:
        return request.endpoint.endswith("-stream")

    def respell_endpoint(self, endpoint: str) -> str:
        # Some clients escape the colon in a model's id, and some do not.
        return unquote(endpoint, errors="surrogateescape")

    def read_response(self, request: Request, response: Response) -> Reply:
        if not eventstream.is_event_stream(response.body.data):
            return super().read_response(request, response)
        frames = [frame for frame in self.split(response.body.data, response.headers) if frame.head is not None]
        reply = self.read_reply([self.document(frame) for frame in frames if not eventstream.failure(frame)], True)
        if failed := next(filter(eventstream.failure, frames), None):
            message = as_text(try_loads(failed.text), "message") or failed.text
            reply.error = f"{eventstream.failure(failed)}: {message}"
        return reply

    def write_error(self, request: Request, status: int, message: str) -> Response:
        response = json_response({"message": message}, status)
        response.headers["x-amzn-errortype"] = _ERROR_TYPES.get(status, "InternalServerException")
        return response

    def split(self, body: bytes, headers: Mapping[str, str]) -> list[Frame]:
        return list(eventstream.split(body))

    def join(self, frames: list[Frame]) -> bytes:
        return eventstream.join(frames)
