repo: ../repos/pantry
image: golang:1.24
shared_setup: [go build testing]
runner: go
fail_to_pass:
  - "shopping/repeats_test.go::TestRepeatedDish/small_then_large"
  - "shopping/repeats_test.go::TestRepeatedDish/large_then_small"
  - "shopping/repeats_test.go::TestRepeatedDish/three_times"
  - "shopping/repeats_test.go::TestSameListTwice"
  - "shopping/repeats_test.go::TestRecipeCards"
pass_to_pass:
  - "measure/measure_test.go::TestString/whole"
  - "measure/measure_test.go::TestString/rounded"
  - "measure/measure_test.go::TestString/counted"
  - "measure/measure_test.go::TestLookupUnit"
  - "recipe/recipe_test.go::TestParse/with_a_unit"
  - "recipe/recipe_test.go::TestParse/without_a_unit"
  - "recipe/recipe_test.go::TestParseRejects/only_a_title"
  - "recipe/recipe_test.go::TestParseRejects/serves_nobody"
  - "recipe/recipe_test.go::TestParseRejects/no_amount"
  - "recipe/recipe_test.go::TestFor"
  - "shopping/repeats_test.go::TestRepeatedDish/as_written"
  - "shopping/shopping_test.go::TestFor/adds_up"
  - "shopping/shopping_test.go::TestFor/sorts_by_name"
  - "shopping/shopping_test.go::TestFor/keeps_kinds_apart"
  - "shopping/shopping_test.go::TestWithout/some_in_stock"
  - "shopping/shopping_test.go::TestWithout/enough_in_stock"
  - "shopping/shopping_test.go::TestWithout/another_kind"
created_at: 2026-12-26
visibility: public
