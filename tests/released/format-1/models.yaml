format: 1
models:
  scripted:
    model: openai/scripted
    price: {input: 3, output: 15}
