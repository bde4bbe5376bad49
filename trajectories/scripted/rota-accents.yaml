# Scripted agent: finds, reproduces and fixes a bug in one file.
steps:
  - say: Long lines are wrapped somewhere, so I will search for the limit of 75.
    bash: grep -rnw --include='*.py' 75 .
  - say: One source file defines the limit. I will read it.
    bash: cat src/rota/export/contentline.py
  - say: It counts characters where the limit is in bytes. I will confirm that before editing.
    bash: |
      python - <<'EOF'
      from rota.export.contentline import fold

      print([len(line) for line in fold("DESCRIPTION:" + "\u00e9" * 80).encode().split(b"\r\n")])
      EOF
  - say: Confirmed. I will measure bytes, and break only between characters.
    bash: |
      python - <<'EOF'
      from pathlib import Path

      path = Path("src/rota/export/contentline.py")
      old = '''    pieces = []
          while len(line) > LIMIT:
              pieces.append(line[:LIMIT])
              line = " " + line[LIMIT:]
          return NEWLINE.join([*pieces, line])
      '''
      new = '''    pieces, current, size = [], "", 0
          for char in line:
              width = len(char.encode("utf-8"))
              if size + width > LIMIT:
                  pieces.append(current)
                  current, size = " ", 1
              current += char
              size += width
          return NEWLINE.join([*pieces, current])
      '''
      text = path.read_text()
      assert text.count(old) == 1
      path.write_text(text.replace(old, new))
      EOF
  - say: Now the same check again, and the test suite.
    bash: |
      python - <<'EOF'
      from rota.export.contentline import fold

      print([len(line) for line in fold("DESCRIPTION:" + "\u00e9" * 80).encode().split(b"\r\n")])
      EOF
      pytest -q
  - say: Every line fits in 75 bytes and the tests pass.
    submit: true
