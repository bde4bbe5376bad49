package measure

import (
	"math"
	"strconv"
	"strings"
)

// Quantity is an amount of some unit.
type Quantity struct {
	Amount float64
	Unit   Unit
}

// Plus adds a quantity of the same kind. The sum is in q's unit.
func (q Quantity) Plus(other Quantity) Quantity {
	return Quantity{q.Amount + other.Amount*q.Unit.size/other.Unit.size, q.Unit}
}

// Times multiplies the amount.
func (q Quantity) Times(factor float64) Quantity {
	return Quantity{q.Amount * factor, q.Unit}
}

// String shows at most three decimals, as in "1.25 kg".
func (q Quantity) String() string {
	amount := strconv.FormatFloat(math.Round(q.Amount*1000)/1000, 'f', -1, 64)
	return strings.TrimSpace(amount + " " + q.Unit.Symbol)
}
