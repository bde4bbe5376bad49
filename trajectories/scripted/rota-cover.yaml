# Scripted agent: prints whole folders of source until it outgrows its context window.
context_window: 8000
steps:
  - say: I will list the project first.
    bash: find . -name '*.py' -not -path './.*' | sort
  - say: I want the whole picture before changing anything, starting with the planning code.
    bash: cat -n src/rota/planning/*.py
  - say: Next, the model and the time handling.
    bash: cat -n src/rota/model/*.py src/rota/timing/*.py
  - say: Now the exports and the top-level modules.
    bash: cat -n src/rota/export/*.py src/rota/*.py
  - say: The tests should show what is intended.
    bash: cat -n tests/*.py
  - say: I have lost track of how the pieces connect. I will read planning and the model together.
    bash: cat -n src/rota/planning/*.py src/rota/model/*.py
  - say: And the exports next to the planning code.
    bash: cat -n src/rota/export/*.py src/rota/planning/*.py
  - say: One more pass over all of it.
    bash: cat -n src/rota/*.py src/rota/*/*.py
