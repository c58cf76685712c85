/** A model that gives these replies in turn, or a function's, and notes what it was asked. */
export function scriptedModel(script) {
  const asked = [];
  const chat = (messages, options) => {
    const said = Array.isArray(script) ? script[asked.length] : script(messages);
    asked.push({ messages, options });
    const { text, ...rest } = typeof said === "string" ? { text: said } : said;
    const usage = { inputTokens: 10, outputTokens: 2 };
    return Promise.resolve({
      text,
      content: text.trim(),
      calls: [],
      finish: "end",
      usage,
      ...rest,
    });
  };
  return { name: "scripted", asked, chat };
}
