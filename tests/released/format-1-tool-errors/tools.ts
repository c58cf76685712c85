export const stock = {
  name: "stock",
  description: "Count an item in the warehouse.",
  parameters: { type: "object", properties: { item: { type: "string" } }, required: ["item"] },
  run: ({ item }: { item: string }) =>
    item === "nuts" ? 3 : Deno.readTextFile(new URL("stock.txt", import.meta.url))
      .catch(() => Promise.reject(new Error("stock.txt is missing"))),
};
