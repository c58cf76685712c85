version: 1
project:
  paths_from: config
  today: "2026-03-02"
data:
  validation_share: 0.2
  test_share: 0.25
tool:
  built_in: [web_search]
training:
  base_model: tooltutor-tests/released-format-1
  bf16: false
  load_in_4bit: false
  epochs: 25
  max_traces: null
  learning_rate: 0.015
  per_device_batch_size: 3
  gradient_accumulation_steps: 1
  lora_r: 4
  lora_alpha: 8
  lora_dropout: 0
evaluation:
  max_new_tokens: 48
chat:
  max_new_tokens: 48
