package shopping

import (
	"testing"

	"pantry/measure"
	"pantry/recipe"
)

func dinner(t *testing.T, ingredients string) Meal {
	t.Helper()
	r, err := recipe.Parse("Dinner\nserves 2\n" + ingredients)
	if err != nil {
		t.Fatal(err)
	}
	return Meal{Recipe: r, People: 2}
}

func TestFor(t *testing.T) {
	cases := []struct{ name, first, second, want string }{
		{"adds up", "200 g rice", "150 g rice", "rice: 350 g\n"},
		{"sorts by name", "200 g rice", "2 eggs", "eggs: 2\nrice: 200 g\n"},
		{"keeps kinds apart", "2 onions", "100 g onions", "onions: 2\nonions: 100 g\n"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if got := For(dinner(t, c.first), dinner(t, c.second)).String(); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestWithout(t *testing.T) {
	cases := []struct {
		name string
		have measure.Quantity
		want string
	}{
		{"some in stock", measure.Quantity{Amount: 50, Unit: measure.Gram}, "rice: 150 g\n"},
		{"enough in stock", measure.Quantity{Amount: 200, Unit: measure.Gram}, ""},
		{"another kind", measure.Quantity{Amount: 1, Unit: measure.Litre}, "rice: 200 g\n"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			got := For(dinner(t, "200 g rice")).Without(Stock{"rice": c.have}).String()
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
