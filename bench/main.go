// Command bench measures umwelt beside its peers, on the same rules and
// requests in one run, and prints each ratio beside its aim.
//
//	go -C bench run . [check] [compile] [hook] [tree] [broker] [service] [packages] [review] [mcp] [sandbox]
//
// BENCH_JOB=make runs only the sandbox jobs whose names start so.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	start := run
	if flag.Arg(0) == serverArgument {
		start = func([]string) error { return serveMCP(flag.Arg(1)) }
	}
	if err := start(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

type suite struct {
	name string
	run  func(dir string) error
}

func run(chosen []string) error {
	suites := []suite{
		{"check", benchCheck}, {"compile", benchCompile}, {"hook", benchHook}, {"tree", benchTree},
		{"broker", benchBroker}, {"service", benchService}, {"packages", benchPackages}, {"review", benchReview}, {"mcp", benchMCP}, {"sandbox", benchSandbox},
	}
	for _, name := range chosen {
		if !slices.ContainsFunc(suites, func(s suite) bool { return s.name == name }) {
			return fmt.Errorf("there is no suite %q", name)
		}
	}
	dir, err := os.MkdirTemp("", "umwelt-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, s := range suites {
		if len(chosen) > 0 && !slices.Contains(chosen, s.name) {
			continue
		}
		fmt.Printf("\n== %s\n", s.name)
		if err := s.run(dir); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}
