// Package wording puts numbers and long texts into sentences for people.
package wording

import "fmt"

// Count returns a number with its noun, such as "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Shorten keeps at most so many characters of a text, and marks a cut.
func Shorten(text string, most int) string {
	short := fmt.Sprintf("%.*s", most, text)
	if len(short) < len(text) {
		return short + "…"
	}
	return text
}
