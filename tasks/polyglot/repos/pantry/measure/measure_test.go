package measure

import "testing"

func TestString(t *testing.T) {
	cases := []struct {
		name     string
		quantity Quantity
		want     string
	}{
		{"whole", Quantity{250, Gram}, "250 g"},
		{"rounded", Quantity{2, Litre}.Times(1.0 / 3), "0.667 l"},
		{"counted", Quantity{2, Piece}.Plus(Quantity{1, Piece}), "3"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if got := c.quantity.String(); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestLookupUnit(t *testing.T) {
	if unit, _ := LookupUnit("Tbsp"); unit != Tablespoon {
		t.Errorf("Tbsp is %v", unit)
	}
	if unit, ok := LookupUnit("large"); ok {
		t.Errorf("large is %v", unit)
	}
}
