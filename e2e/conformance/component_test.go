package conformance

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/testkit/guests"
)

// openComponent makes each call as a function of a WASI 0.2 component.
func openComponent(p *project, mode string) task {
	file := filepath.Join(p.TempDir(), "probe.wasm")
	must(p.T, os.WriteFile(file, []byte(guests.Small(p.T)), 0o600))
	return func(c call) answer {
		return p.observe(c, func() output {
			out := p.confine(mode, c, "", "--invoke", p.invocation(c), file)
			out.stdout = componentResult(c, out.stdout)
			return out
		})
	}
}

func (p *project) invocation(c call) string {
	// A component names a file by its id.
	var names []string
	for _, target := range c.targets {
		names = append(names, strconv.Quote("."+target))
	}
	switch all := strings.Join(names, ", "); c.kind {
	case read:
		return "summarize(" + all + ")"
	case write:
		return fmt.Sprintf("write([%s], %q)", all, written)
	case remove:
		return "remove([" + all + "])"
	case list:
		return "names(" + all + ")"
	case getenv:
		return "variables()"
	}
	target, err := url.Parse(p.targets(c)[0])
	must(p.T, err)
	return fmt.Sprintf(`fetch("GET", %q, %q, "")`, target.Host, target.RequestURI())
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// componentResult turns what a function returned into what the sandbox's probe would print.
func componentResult(c call, returned string) string {
	var texts []string
	if c.kind == list && strings.HasPrefix(returned, "ok") {
		texts = []string{"."}
	}
	for _, literal := range quoted.FindAllString(returned, -1) {
		text, _ := strconv.Unquote(literal) // one that Go spells otherwise will not be what the file holds
		texts = append(texts, text)
	}
	return strings.Join(texts, "\n")
}
