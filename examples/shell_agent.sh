#!/bin/sh
# A shell agent. `draw` and `exec` give their recorded output on replay, so the prompt is the same on any machine.
set -eu

now=$(agentrewind draw clock)
system=$(agentrewind exec --name system -- uname -sm)
agentrewind note "Asking about $system"

curl -sS "${OPENAI_BASE_URL:-https://api.openai.com/v1}/chat/completions" \
  -H "Authorization: Bearer $OPENAI_API_KEY" \
  -H "Content-Type: application/json" \
  -H "X-AgentRewind-Site: advise" \
  -d @- <<BODY
{"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "At $now, how do I free disk space on $system?"}]}
BODY
echo

echo "{\"system\": \"$system\"}" | agentrewind checkpoint advised
