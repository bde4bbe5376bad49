package recipe

import (
	"fmt"
	"testing"
)

func TestParse(t *testing.T) {
	cases := []struct{ name, line, want string }{
		{"with a unit", "0.5 kg Plain Flour", "[{plain flour 0.5 kg}]"},
		{"without a unit", "2 large eggs", "[{large eggs 2}]"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			r, err := Parse("Cake\nserves 8\n\n" + c.line)
			if got := fmt.Sprint(r.Ingredients); err != nil || got != c.want {
				t.Errorf("got %s and error %v, want %s", got, err, c.want)
			}
		})
	}
}

func TestParseRejects(t *testing.T) {
	cases := []struct{ name, text string }{
		{"only a title", "Cake"},
		{"serves nobody", "Cake\nserves 0"},
		{"no amount", "Cake\nserves 8\nsome flour"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if _, err := Parse(c.text); err == nil {
				t.Error("got no error")
			}
		})
	}
}

func TestFor(t *testing.T) {
	r, err := Parse("Rice\nserves 4\n300 g rice")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(r.For(6)), "{Rice 6 [{rice 450 g}]}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
