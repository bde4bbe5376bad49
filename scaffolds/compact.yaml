description: Survives a full context by dropping old output, or with -c context.policy=summary.

context:
  policy: drop_output
