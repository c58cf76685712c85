/** With a space at each end, so that "6" is not found in "16" or "6.5". */
function plainWords(text: string): string {
  const plain = text.normalize("NFD").replace(/\p{M}|(?<=\d),(?=\d{3})/gu, "").toLowerCase();
  const words = plain.match(/\d+(?:\.\d+)?|\p{sc=Han}|\p{L}+/gu) ?? [];
  const telling = words.filter((word) => !/^(a|an|the)$/.test(word));
  return ` ${(telling.length ? telling : words).join(" ")} `;
}

export function statesAnswer(reply: string, answer: string): boolean {
  return plainWords(reply).includes(plainWords(answer));
}
