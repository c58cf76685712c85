# In a notebook, project.view() lists every setting.
version: 1
preset: quick # quick, cpu, t4 or 7b

tool:
  provider: tavily # or wikipedia, or local: neither needs a key
  max_results: 5
  built_in: [web_search]

teacher:
  provider: openai
  model: gpt-6-luna

generation:
  max_search_steps: 2
