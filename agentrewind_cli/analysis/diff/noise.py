"""What the codecs and presets of a session declare to be new in every run, and a comparison therefore leaves out."""

from typing import Any

from agentrewind_cli.engine import jsonpath
from agentrewind_cli.engine.interfaces import Noise
from agentrewind_cli.engine.matching.masks import MARKER, Masks
from agentrewind_cli.engine.presets import noise_in
from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.session.events import Event, ModelCall
from agentrewind_cli.session.model import Session


class SessionNoise:
    """The noise that codecs and presets declare. After `see`, it holds the rules of the latest model call."""

    def __init__(self, session: Session, registry: Registry) -> None:
        self._registry = registry
        self._folders = [session.meta.project]
        self._by_endpoint: dict[tuple[str, str], tuple[jsonpath.JsonPaths, Masks]] = {}
        self.paths: jsonpath.JsonPaths = frozenset()
        self._masks = Masks(Noise())

    def see(self, event: Event) -> None:
        if not (isinstance(event, ModelCall) and event.request):
            return
        endpoint = event.request.route, event.request.endpoint
        if endpoint not in self._by_endpoint:
            codec = codec_of(event, self._registry)
            noise = noise_in([event], self._registry) + (codec.noise if codec else Noise())
            self._by_endpoint[endpoint] = frozenset(map(jsonpath.parse, noise.paths)), Masks(noise, self._folders)
        self.paths, self._masks = self._by_endpoint[endpoint]

    def hide(self, value: Any) -> Any:
        """A text, or the texts inside a JSON value, with `<noise>` for each noisy part."""
        if isinstance(value, str):
            return self._masks.blur(value, []).replace(MARKER, "<noise>")
        if isinstance(value, dict):
            return {key: self.hide(item) for key, item in value.items()}
        return [self.hide(item) for item in value] if isinstance(value, list) else value
