// Package shopping works out what to buy for a set of meals.
package shopping

import (
	"fmt"
	"sort"
	"strings"

	"pantry/recipe"
)

// Meal is a recipe, cooked once for some people.
type Meal struct {
	Recipe recipe.Recipe
	People int
}

// List is what to buy, in alphabetical order.
type List []recipe.Ingredient

// For adds up the ingredients of the meals.
func For(meals ...Meal) List {
	var list List
	for _, meal := range meals {
		for _, ingredient := range meal.Recipe.For(meal.People).Ingredients {
			list = list.with(ingredient)
		}
	}
	sort.SliceStable(list, func(i, j int) bool { return list[i].Name < list[j].Name })
	return list
}

func (l List) with(extra recipe.Ingredient) List {
	for i, item := range l {
		if item.Name == extra.Name && item.Quantity.Unit.Kind == extra.Quantity.Unit.Kind {
			l[i].Quantity = item.Quantity.Plus(extra.Quantity)
			return l
		}
	}
	return append(l, extra)
}

// String puts each item on a line of its own.
func (l List) String() string {
	var text strings.Builder
	for _, item := range l {
		fmt.Fprintf(&text, "%s: %s\n", item.Name, item.Quantity)
	}
	return text.String()
}
