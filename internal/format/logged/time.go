package logged

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// maxDays keeps a length of time far from overflowing.
	maxDays = 100 * 365
)

// ParseAge reads a length of time, such as 90m, 12h, 30d or 2w.
func ParseAge(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	for suffix, days := range map[string]int{"d": 1, "w": 7} {
		number, hasSuffix := strings.CutSuffix(text, suffix)
		if n, err := strconv.Atoi(number); hasSuffix && err == nil && n >= 0 && n <= maxDays/days {
			return time.Duration(n*days) * day, nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return age, nil
	}
	return 0, fmt.Errorf("%.40q is not a length of time: write it like 90m, 12h, 30d or 2w", text)
}

// ParseTime reads a moment: so long before now, or a date with or without a time. One
// that names no zone is in that of now.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if age, err := ParseAge(text); err == nil {
		return now.Add(-age), nil
	}
	spelt := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if moment, err := time.ParseInLocation(layout, spelt, now.Location()); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time: write an age such as 90m, 12h or 7d, a date such as 2026-05-31, or 2026-05-31T14:00:00Z", text)
}
