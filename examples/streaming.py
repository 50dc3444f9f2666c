"""A streamed answer. Nothing here knows of agentrewind, and the time in the prompt still replays.

`agentrewind replay streaming --speed 1` gives the chunks at their recorded pace.
"""

from datetime import datetime

from openai import OpenAI

stream = OpenAI().chat.completions.create(
    model="gpt-4o-mini",
    messages=[{"role": "user", "content": f"It is {datetime.now()}. What shall I cook?"}],
    stream=True,
)
for chunk in stream:
    for choice in chunk.choices:
        print(choice.delta.content or "", end="", flush=True)
print()
