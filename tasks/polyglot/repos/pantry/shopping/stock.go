package shopping

import "pantry/measure"

// Less than this would be printed as zero, so it is not worth buying.
const crumb = 0.0005

// Stock is what is already in the cupboard, by ingredient.
type Stock map[string]measure.Quantity

// Without returns what is left to buy once the stock is used up.
func (l List) Without(stock Stock) List {
	var left List
	for _, item := range l {
		if have, ok := stock[item.Name]; ok && have.Unit.Kind == item.Quantity.Unit.Kind {
			item.Quantity.Amount -= have.Amount
		}
		if item.Quantity.Amount >= crumb {
			left = append(left, item)
		}
	}
	return left
}
