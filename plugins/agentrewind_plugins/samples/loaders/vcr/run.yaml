interactions:
- request:
    body: '{"model": "m", "messages": [{"role": "user", "content": "Hi"}]}'
    headers:
      Content-Type:
      - application/json
    method: POST
    uri: https://api.openai.com/v1/chat/completions
  response:
    body:
      string: '{"object": "chat.completion", "choices": [{"index": 0, "message": {"role":
        "assistant", "content": "Hello"}}], "usage": {"prompt_tokens": 3, "completion_tokens":
        2}}'
    headers:
      Content-Type:
      - application/json
    status:
      code: 200
version: 1
