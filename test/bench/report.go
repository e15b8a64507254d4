package main

import (
	"fmt"
	"slices"
	"strings"
)

func table(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func row(cells ...string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }

// samples are the results of one measurement's rounds.
type samples []float64

func (s samples) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[min(int(q*float64(len(s))), len(s)-1)]
}

// spread gives the median, and the range in brackets.
func (s samples) spread(decimals int) string {
	return fmt.Sprintf("%.*f (%.[1]*[3]f to %.[1]*[4]f)", decimals, s.quantile(0.5), slices.Min(s), slices.Max(s))
}

// over divides round by round, so that a slow moment of the machine cancels out.
func (s samples) over(base samples) (ratios samples) {
	for i := range s {
		ratios = append(ratios, s[i]/base[i])
	}
	return ratios
}

const mb = 1e6
