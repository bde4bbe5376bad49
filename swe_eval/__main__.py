from swe_eval.cli.main import main

main()
