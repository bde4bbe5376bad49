// Package measure holds kitchen units and the quantities made of them.
package measure

import "strings"

// Kind is what a unit measures. Only units of one kind convert into each other.
type Kind int

const (
	Count Kind = iota
	Weight
	Volume
)

// Unit is a multiple of its kind's base: a piece, a gram or a millilitre.
type Unit struct {
	Symbol string
	Kind   Kind
	size   float64
}

var (
	Piece      = Unit{"", Count, 1}
	Gram       = Unit{"g", Weight, 1}
	Kilogram   = Unit{"kg", Weight, 1000}
	Millilitre = Unit{"ml", Volume, 1}
	Litre      = Unit{"l", Volume, 1000}
	Teaspoon   = Unit{"tsp", Volume, 5}
	Tablespoon = Unit{"tbsp", Volume, 15}
)

// LookupUnit finds a unit by its symbol, in either case.
func LookupUnit(symbol string) (Unit, bool) {
	for _, unit := range []Unit{Gram, Kilogram, Millilitre, Litre, Teaspoon, Tablespoon} {
		if strings.EqualFold(symbol, unit.Symbol) {
			return unit, true
		}
	}
	return Unit{}, false
}
