/** A part of a tool's result, in MCP's or the AI SDK's form. */
interface Part {
  type: string;
  text?: string;
  uri?: string;
  mimeType?: string;
  mediaType?: string;
  resource?: Omit<Part, "type">;
}

/** The model reads only text, so it is told of each other part in a line. */
export function contentText(parts: Part[]): string {
  return parts.map((part) => {
    const { text, uri, mimeType, mediaType } = part.resource ?? part;
    if (part.type === "resource_link") return `[A link to ${uri}]`;
    const facts = [mimeType ?? mediaType ?? part.type, uri].filter(Boolean).join(", ");
    return text ?? `[Not shown, since it is not text: ${facts}]`;
  }).join("\n");
}
