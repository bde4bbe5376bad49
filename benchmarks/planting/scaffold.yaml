description: As few words as a very small model on a CPU can be given.

action_format: text
system_prompt: Fix the bug.
text_actions_prompt: Use bash.
task_prompt: "{{ problem_statement }}"
no_call_prompt: Use bash.

limits: {steps: 5, format_errors: 1, output_characters: 200}
model_parameters: {temperature: 0, max_tokens: 48}
