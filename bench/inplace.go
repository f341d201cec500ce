package main

import (
	"bufio"
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// goBench runs benchmarks that live beside their package, because they need its
// test fixtures, and returns the median of each one's metric by name.
func goBench(pkg, pattern, metric string) (map[string]float64, error) {
	cmd := exec.Command("go", "test", "-run", "^$", "-bench", pattern, "-count", "5", "-benchtime", "500ms", pkg)
	cmd.Dir, cmd.Env, cmd.Stderr = "..", append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, out)
	}
	var names []string
	samples := map[string][]float64{}
	for lines := bufio.NewScanner(bytes.NewReader(out)); lines.Scan(); {
		words := strings.Fields(lines.Text())
		if at := slices.Index(words, metric); at > 1 {
			name := strings.TrimSuffix(strings.TrimRight(strings.TrimPrefix(words[0], "Benchmark"), "0123456789"), "-")
			value, err := strconv.ParseFloat(words[at-1], 64)
			if err != nil {
				return nil, err
			}
			if samples[name] == nil {
				names = append(names, name)
			}
			samples[name] = append(samples[name], value)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no benchmark ran:\n%s", out)
	}
	medians := map[string]float64{}
	for _, name := range names {
		slices.Sort(samples[name])
		medians[name] = samples[name][len(samples[name])/2]
		if metric == "ns/op" {
			fmt.Printf("  %-44s %10s\n", name, duration(medians[name]))
		}
	}
	return medians, nil
}

func benchBroker(string) error {
	t, err := goBench("./broker", "^Benchmark(Floor|Call)$", "ns/op")
	if err != nil {
		return err
	}
	atMost("a call / the floor", t["Call/1_caller"]/t["Floor"], 2)
	atLeast("the rate of 64 callers / of one", t["Call/1_caller"]/t["Call/64_callers"], 5)
	return nil
}

func benchService(string) error {
	t, err := goBench("./internal/enforce/service", "^BenchmarkHTTP$", "ns/op")
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(t)) {
		if work, isLarge := strings.CutSuffix(name, "/x10"); isLarge {
			atMost(work+": ten times the input / once", t[name]/t[work+"/x1"], 12)
		}
	}
	fmt.Printf("  %-44s %10.2f\n", "the rate of 64 callers / of one", t["HTTP/small_call/x1"]/t["HTTP/64_callers"])
	return nil
}

func benchReview(string) error {
	ratios, err := goBench("./internal/review/diff", "^BenchmarkOneRule$", "x-compile")
	for _, name := range slices.Sorted(maps.Keys(ratios)) {
		atMost(name+" / compiling", ratios[name], 3)
	}
	return err
}
