package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// contender is one side of a comparison. run does the work n times.
type contender struct {
	name string
	run  func(n int) error
	// prepare, if any, comes before each timed run.
	prepare func() error
}

// race times contenders in turn for several rounds, so that a busy moment
// falls on all alike, and prints and returns each one's median in nanoseconds.
func race(rounds int, slice time.Duration, all ...contender) (map[string]float64, error) {
	counts, samples := make([]int, len(all)), make([][]float64, len(all))
	for round := range rounds {
		for i, c := range all {
			for counts[i] = max(counts[i], 1); ; counts[i] *= 2 {
				if c.prepare != nil {
					if err := c.prepare(); err != nil {
						return nil, fmt.Errorf("%s: %w", c.name, err)
					}
				}
				start := time.Now()
				if err := c.run(counts[i]); err != nil {
					return nil, fmt.Errorf("%s: %w", c.name, err)
				}
				if took := time.Since(start); round > 0 || took >= slice {
					samples[i] = append(samples[i], float64(took)/float64(counts[i]))
					break
				}
			}
		}
	}
	medians := map[string]float64{}
	for i, c := range all {
		slices.Sort(samples[i])
		medians[c.name] = samples[i][rounds/2]
		fmt.Printf("  %-44s %10s\n", c.name, duration(medians[c.name]))
	}
	return medians, nil
}

// each repeats one piece of work.
func each(name string, work func() error) contender {
	return contender{name: name, run: func(n int) error {
		for range n {
			if err := work(); err != nil {
				return err
			}
		}
		return nil
	}}
}

func duration(ns float64) string {
	for _, unit := range []string{"ns", "µs", "ms"} {
		if ns < 1000 {
			return fmt.Sprintf("%.3g %s", ns, unit)
		}
		ns /= 1000
	}
	return fmt.Sprintf("%.3g s", ns)
}

func atLeast(what string, got, aim float64) { verdict(what, got, "at least", aim, got >= aim) }
func atMost(what string, got, aim float64)  { verdict(what, got, "at most", aim, got <= aim) }

func verdict(what string, got float64, bound string, aim float64, holds bool) {
	word := "MISSED"
	if holds {
		word = "holds"
	}
	fmt.Printf("  %-44s %10.2f   aim %s %g: %s\n", what, got, bound, aim, word)
}

// folder makes a new folder beneath dir that holds some files.
func folder(dir string, files map[string]string) (string, error) {
	root, err := os.MkdirTemp(dir, "")
	for name, text := range files {
		if err == nil {
			err = os.WriteFile(filepath.Join(root, name), []byte(text), 0o644)
		}
	}
	return root, err
}
