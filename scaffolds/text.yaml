description: Commands in fenced blocks, for models with no tool calling.

action_format: text

no_call_prompt: |
  Nothing was run. Write one block like the first to go on, or like the second if you are done.

  {{ tools[0].usage }}

  ```submit
  ```
