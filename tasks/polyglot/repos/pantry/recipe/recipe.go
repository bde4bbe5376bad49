// Package recipe reads recipes and adapts them to the number of people eating.
package recipe

import "pantry/measure"

// Ingredient is one line of a recipe. Its name is in lower case.
type Ingredient struct {
	Name     string
	Quantity measure.Quantity
}

// Recipe is a dish, and what it takes to feed Serves people with it.
type Recipe struct {
	Title       string
	Serves      int
	Ingredients []Ingredient
}

// For returns the recipe as it would be written for that many people.
func (r Recipe) For(people int) Recipe {
	factor := float64(people) / float64(r.Serves)
	for i, ingredient := range r.Ingredients {
		r.Ingredients[i].Quantity = ingredient.Quantity.Times(factor)
	}
	r.Serves = people
	return r
}
