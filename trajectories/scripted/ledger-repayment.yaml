# Scripted agent: finds the cause, then makes five malformed tool calls in a row.
steps:
  - say: I will find every place that handles repayments.
    bash: grep -rn --include='*.py' 'repayments' .
  - say: The totals and the saved file are the two suspects. I will read both.
    bash: cat ledger/sharing/balances.py ledger/formats/store.py
  - say: The totals never convert a repayment. I will change that first.
    call: {name: modify_source, arguments: '{"path": "ledger/sharing/balances.py", "line": 24}'}
  - say: That tool does not exist. I will use the shell.
    call: {name: bash, arguments: '{"command": "grep -n repayment ledger/sharing/bal'}
  - say: The arguments were cut off. I will send them again.
    call: {name: bash, arguments: '["grep", "-n", "repayment", "ledger/sharing/balances.py"]'}
  - say: It wants an object rather than a list.
    call: {name: bash, arguments: "{'command': 'grep -n repayment ledger/sharing/balances.py'}"}
  - say: I will try the bare command.
    call: {name: bash, arguments: grep -n repayment ledger/sharing/balances.py}
