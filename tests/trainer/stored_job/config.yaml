version: 1
project:
  paths_from: config
training:
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
  max_traces: 2
  validation_traces: 1
  bf16: false
  per_device_batch_size: 1
  gradient_accumulation_steps: 1
data:
  validation_share: 0.2
  test_share: 0.2
