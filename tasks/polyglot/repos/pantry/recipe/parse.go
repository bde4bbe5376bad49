package recipe

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"pantry/measure"
)

// Parse reads a title, a "serves" line, and one ingredient from each later line.
func Parse(text string) (Recipe, error) {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	if len(lines) < 2 {
		return Recipe{}, errors.New(`a recipe starts with a title and a "serves" line`)
	}
	r := Recipe{Title: strings.TrimSpace(lines[0])}
	if _, err := fmt.Sscanf(lines[1], "serves %d", &r.Serves); err != nil || r.Serves < 1 {
		return Recipe{}, fmt.Errorf("%q does not say how many it serves", lines[1])
	}
	for _, line := range lines[2:] {
		words := strings.Fields(strings.ToLower(line))
		if len(words) == 0 {
			continue
		}
		amount, err := strconv.ParseFloat(words[0], 64)
		if err != nil || amount <= 0 || len(words) < 2 {
			return Recipe{}, fmt.Errorf("%q is not an amount and an ingredient", line)
		}
		quantity, name := measure.Quantity{Amount: amount, Unit: measure.Piece}, words[1:]
		if unit, ok := measure.LookupUnit(name[0]); ok && len(name) > 1 {
			quantity.Unit, name = unit, name[1:]
		}
		r.Ingredients = append(r.Ingredients, Ingredient{strings.Join(name, " "), quantity})
	}
	return r, nil
}
