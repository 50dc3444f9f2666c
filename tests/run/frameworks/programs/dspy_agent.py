"""DSPy keeps every answer in a cache in the home folder."""

import sys

import dspy


def stock(item: str) -> str:
    """Counts an item."""
    return f"3 of {item}"


dspy.configure(lm=dspy.LM("openai/gpt-4o-mini", cache=True))
clerk = dspy.ReAct("question -> answer", tools=[stock])
print(clerk(question="Are there pears?").answer)
for question in ("What is a pear?", *sys.argv[1:]):
    print(dspy.Predict("question -> answer")(question=question).answer)
