# 'swe-eval scaffolds show' prints every setting. What is left out here is as in what it extends.
extends: default
description: The default, with a tool of my own.
tools: [bash, submit, tool.py:find_definition]
