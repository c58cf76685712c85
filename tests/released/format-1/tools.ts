export const stock = {
  name: "stock",
  description: "Count an item in the warehouse.",
  parameters: { type: "object", properties: { item: { type: "string" } }, required: ["item"] },
  run: ({ item }: { item: string }) => item.length,
};
