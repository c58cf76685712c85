version: 1
project:
  paths_from: config
  today: "2026-03-02"
teacher:
  model: openai:m
