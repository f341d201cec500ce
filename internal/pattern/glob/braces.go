package glob

import (
	"errors"
	"fmt"
	"strings"
)

// Expand returns a pattern for each choice among the pattern's braces.
func Expand(pattern string) ([]string, error) {
	if len(pattern) > maxLength {
		return nil, errTooLong
	}
	var out []string
	for todo := []string{pattern}; len(todo) > 0; {
		p := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		marks, err := firstGroup(p)
		if err != nil {
			return nil, err
		}
		if marks == nil {
			out = append(out, p)
		}
		for i := len(marks) - 1; i > 0; i-- {
			todo = append(todo, p[:marks[0]]+p[marks[i-1]+1:marks[i]]+p[marks[len(marks)-1]+1:])
		}
		if len(out)+len(todo) > maxChoices {
			return nil, fmt.Errorf("the braces give more than %d patterns; use a wildcard, or several rules", maxChoices)
		}
	}
	return out, nil
}

// firstGroup returns the places of the first brace, its commas and its end.
func firstGroup(p string) ([]int, error) {
	if !strings.ContainsAny(p, "{}") {
		return nil, nil
	}
	var marks []int
	depth := 0
	for i := 0; i < len(p); i++ {
		switch p[i] {
		case '\\':
			i++
		case '[':
			_, size, err := class(p[i:], false)
			if err != nil {
				return nil, err
			}
			i += size - 1
		case '{':
			depth++
			if depth == 1 {
				marks = append(marks, i)
			}
		case ',':
			if depth == 1 {
				marks = append(marks, i)
			}
		case '}':
			depth--
			if depth == 0 {
				return append(marks, i), nil
			} else if depth < 0 {
				return nil, errors.New(`"}" closes nothing; write [}] for the character itself`)
			}
		}
	}
	if depth > 0 {
		return nil, errors.New(`"{" is never closed; add "}", or write [{] for the character itself`)
	}
	return nil, nil
}
