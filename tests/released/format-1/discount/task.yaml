format: 1
repo: ../shop
image: swe-eval-base
setup: [pip install pytest]
runner: pytest
fail_to_pass: ["test_prices.py::test_tenth"]
pass_to_pass: ["test_prices.py::test_none"]
created_at: 2026-12-01
visibility: private
