// A Node agent with a wrapped tool. In your own project, get the client with `agentrewind quickstart client --out .`
import { checkpoint, site, tool } from "../agentrewind_cli/commands/starters/agentrewind.cjs";

const BASE_URL = process.env.OPENAI_BASE_URL ?? "https://api.openai.com/v1";
const parameters = { type: "object", properties: { order: { type: "integer" } }, required: ["order"] };

const bookPickup = tool("book_pickup", async ({ order }) => {
  console.error(`(A courier sets out for order ${order}.)`);
  return { order, pickup: new Date(Date.now() + 86_400_000) };
});

async function complete(messages) {
  const tools = [{ type: "function", function: { name: "book_pickup", parameters } }];
  const response = await fetch(`${BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4o-mini", messages, tools }),
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).choices[0].message;
}

// The time replays with no help from the client.
const messages = [{ role: "user", content: `It is ${new Date().toISOString()}. I want to return order 1042.` }];
for (;;) {
  const answer = await site("decide", () => complete(messages));
  messages.push(answer);
  if (!answer.tool_calls?.length) break;
  for (const call of answer.tool_calls) {
    const result = await bookPickup(JSON.parse(call.function.arguments));
    messages.push({ role: "tool", tool_call_id: call.id, content: JSON.stringify(result) });
  }
}
checkpoint("booked", { messages: messages.length });
console.log(messages.at(-1).content);
