package diag

import "strings"

// maxSuggested is the length in bytes past which words are not compared.
const maxSuggested = 512

// Suggest returns the candidate that word is most likely a misspelling of.
// Between equally close candidates it takes the first in alphabetical order.
func Suggest(word string, candidates []string) (string, bool) {
	if len(word) > maxSuggested {
		return "", false
	}
	folded := []rune(strings.ToLower(word))
	limit := min(max((len(folded)+1)/3, 1), 3)
	best, found := "", false
	for _, candidate := range candidates {
		if candidate == word || len(candidate) > maxSuggested {
			continue
		}
		other := []rune(strings.ToLower(candidate))
		if len(other) > len(folded)+limit || len(folded) > len(other)+limit {
			continue
		}
		d := distance(folded, other)
		if d > limit || d >= max(len(folded), len(other)) {
			continue
		}
		if !found || d < limit || candidate < best {
			best, limit, found = candidate, d, true
		}
	}
	return best, found
}

// OneSlipApart reports whether two words differ, apart from case, by at most one
// character or one swap.
func OneSlipApart(a, b string) bool {
	return len(a)+len(b) <= 2*maxSuggested && distance([]rune(strings.ToLower(a)), []rune(strings.ToLower(b))) <= 1
}

// distance counts insertions, deletions, changes and swaps of neighbours.
func distance(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range b {
			change := old[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
