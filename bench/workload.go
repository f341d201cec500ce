package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// rule grants or denies writing the files beneath a folder that end in a
// suffix, perhaps only in one mode. No grant lies inside a denial, so every
// engine can say it with "a denial wins".
type rule struct {
	// service is the first folder of prefix. A rule without one floats.
	service, prefix, suffix, mode string
	deny                          bool
}

type request struct{ mode, service, path string }

var modes = []string{"build", "review", "release", "debug"}

// workload returns n rules and requests that meet them. A quarter of the rules
// are denials. Unless plain, two in five are globs, one in twenty of all floats
// through every folder, and three in ten have a context.
func workload(n int, plain bool) ([]rule, []request) {
	var rules []rule
	services := (n + 9) / 10
	for i := range n {
		service := fmt.Sprintf("svc%d", i/10)
		r := rule{service: service, prefix: fmt.Sprintf("/%s/pkg%d/", service, i%10)}
		switch i % 20 {
		case 1, 11:
			r.deny, r.prefix = true, "/"+service+"/pkg0/gen/"
		case 3, 13:
			r.deny, r.prefix, r.suffix = true, "/"+service+"/", ".key"
		case 5:
			r = rule{deny: true, prefix: "/", suffix: fmt.Sprintf(".x%d", i/20)}
		case 2, 12, 15:
			r.suffix = ".go"
		case 4, 14:
			r.suffix, r.mode = ".py", modes[i%3]
		case 6, 16, 8, 18:
			r.mode = modes[i%3]
		}
		if plain {
			if r.suffix != "" && r.deny {
				r.service, r.prefix = service, fmt.Sprintf("/%s/pkg%d/", service, i%10)
			}
			r.suffix, r.mode = "", ""
		}
		rules = append(rules, r)
	}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	requests := make([]request, 1024)
	for i := range requests {
		service := fmt.Sprintf("svc%d", random.IntN(services))
		requests[i] = request{pick(modes...), service, fmt.Sprintf("/%s/pkg%d/%s/%s%s", service, random.IntN(10),
			pick("api", "gen", "store", "internal"), pick("handler", "model", "server_test", "util"),
			pick(".go", ".go", ".go", ".py", ".py", ".md", ".key", fmt.Sprintf(".x%d", random.IntN(services/2+1))))}
	}
	return rules, requests
}

// allowed is the meaning of the rules, against which every engine is checked.
func allowed(rules []rule, q request) bool {
	granted := false
	for _, r := range rules {
		if strings.HasPrefix(q.path, r.prefix) && strings.HasSuffix(q.path, r.suffix) && (r.mode == "" || r.mode == q.mode) {
			if r.deny {
				return false
			}
			granted = true
		}
	}
	return granted
}

// engine answers the request with an index. Requests are put in each engine's
// own form beforehand, so that only the decision is timed.
type engine func(i int) bool

func (e engine) contender(name string, rules []rule, requests []request) (contender, error) {
	for i, q := range requests {
		if want := allowed(rules, q); e(i) != want {
			return contender{}, fmt.Errorf("%s does not answer %v to %+v", name, want, q)
		}
	}
	next := 0
	return contender{name: name, run: func(n int) error {
		for range n {
			e(next)
			next++
			if next == len(requests) {
				next = 0
			}
		}
		return nil
	}}, nil
}
