"""mem0 keeps messages in the home folder and vectors in the temporary folder. Its prompts have today's date."""

import os
import tempfile

from mem0 import Memory
from openai import OpenAI

vectors = {"path": os.path.join(tempfile.gettempdir(), "vectors"), "on_disk": True, "embedding_model_dims": 4}
memory = Memory.from_config({"vector_store": {"provider": "qdrant", "config": vectors}})
for text in ("I like pears.", "What do I like?"):
    known = memory.search(text, filters={"user_id": "ann"})["results"]
    messages = [{"role": "system", "content": f"You know: {known}"}, {"role": "user", "content": text}]
    answer = OpenAI().chat.completions.create(model="m", messages=messages).choices[0].message.content
    memory.add([messages[1], {"role": "assistant", "content": answer}], user_id="ann")
    print(len(known), answer)
