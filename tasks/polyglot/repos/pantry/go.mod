module pantry

go 1.19
