package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func readAction(t *testing.T) string {
	text, err := os.ReadFile(filepath.Join(testkit.Repo(), "action.yml"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestActionKeepsThePullRequestOutOfItsScripts(t *testing.T) {
	var action struct {
		Runs struct {
			Steps []struct {
				Name, Run, Uses string
				Env             map[string]string
			}
		}
	}
	if err := yaml.Unmarshal([]byte(readAction(t)), &action); err != nil {
		t.Fatal(err)
	}
	built := false
	for _, s := range action.Runs.Steps {
		built = built || s.Name == "Build umwelt"
		if strings.HasPrefix(s.Uses, "actions/checkout") && !built {
			t.Error("the pull request is there before umwelt is built")
		}
		if strings.Contains(s.Run, "${{") || (s.Env["TOKEN"] != "" && s.Name != "Comment") {
			t.Errorf("the step %q has an expression in its script, or the token", s.Name)
		}
	}
	if !built {
		t.Error("no step builds umwelt")
	}
}

type comment struct {
	ID   int    `json:"id"`
	Body string `json:"body"`
	User struct {
		Login string `json:"login"`
	} `json:"user"`
}

// pullRequest is the part of GitHub's API that the action uses.
type pullRequest struct {
	sync.Mutex
	comments []comment
}

func (p *pullRequest) add(login, body string) {
	c := comment{ID: len(p.comments), Body: body}
	c.User.Login = login
	p.comments = append(p.comments, c)
}

func (p *pullRequest) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.Lock()
	defer p.Unlock()
	var sent comment
	_ = json.NewDecoder(r.Body).Decode(&sent) // a GET has no body
	switch id, isOne := strings.CutPrefix(r.URL.Path, "/repos/o/r/issues/comments/"); {
	case r.Header.Get("Authorization") != "Bearer writes":
		w.WriteHeader(http.StatusForbidden)
	case isOne && r.Method == http.MethodPatch:
		n, _ := strconv.Atoi(id)
		p.comments[n].Body = sent.Body
	case r.URL.Path != "/repos/o/r/issues/7/comments":
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodPost:
		p.add("github-actions[bot]", sent.Body)
	default:
		page, _ := strconv.Atoi(r.URL.Query().Get("page"))
		_ = json.NewEncoder(w).Encode(p.comments[min((page-1)*100, len(p.comments)):min(page*100, len(p.comments))])
	}
}

func (p *pullRequest) bodies() []string {
	p.Lock()
	defer p.Unlock()
	var all []string
	for _, c := range p.comments {
		all = append(all, c.Body)
	}
	return all
}

func TestActionScripts(t *testing.T) {
	testkit.Need(t, "curl")
	testkit.Need(t, "jq")
	testkit.Need(t, "bash")
	t.Parallel()
	pr := &pullRequest{}
	pr.add("someone", "<!-- umwelt diff -->\ncopied")
	for i := range 120 {
		pr.add("github-actions[bot]", fmt.Sprint("another workflow's ", i))
	}
	others := pr.bodies()
	server := httptest.NewServer(pr)
	defer server.Close()

	w := newWorkshop(t, map[string]string{"svc/umwelt.world.yml": "tools: [Read]\n", "svc/umwelt.umw": ""})
	w.commit()
	temp := t.TempDir()
	w.env = append(w.env, "UMWELT="+testkit.Binary(t), "REPORT="+filepath.Join(temp, "report"), "GITHUB_STEP_SUMMARY="+filepath.Join(temp, "summary"),
		"OUTLINES=true", "GITHUB_API_URL="+server.URL, "GITHUB_REPOSITORY=o/r", "NUMBER=7", "TOKEN=writes", "no_proxy=*")
	review, post := filepath.Join(testkit.Repo(), "scripts", "review"), filepath.Join(testkit.Repo(), "scripts", "comment")
	// push commits a change and runs both scripts, and returns the log and the action's own comments.
	push := func(files map[string]string) (string, []string) {
		t.Helper()
		testkit.Write(t, w.dir, files)
		w.commit()
		log := w.must(review) + w.must(post)
		all := pr.bodies()
		if !slices.Equal(all[:len(others)], others) {
			t.Fatal("someone else's comment was changed")
		}
		return log, all[len(others):]
	}

	if log, own := push(map[string]string{"README.md": ""}); len(own) != 0 || strings.Contains(log, "::warning") {
		t.Errorf("no change gave the comments %q and the log\n%s", own, log)
	}
	log, own := push(map[string]string{"svc/umwelt.umw": `tool#Read { allow: true; reason: "$(touch ran)"; }`})
	if len(own) != 1 || !strings.Contains(own[0], "`$(touch ran)`") || !strings.Contains(log, "::warning") {
		t.Errorf("a widening gave the comments %q and the log\n%s", own, log)
	}
	if summary, err := os.ReadFile(filepath.Join(temp, "summary")); !strings.Contains(string(summary), "tool#Read") {
		t.Errorf("the summary is %q (%v)", summary, err)
	}
	if _, err := w.run("env", "FAIL_ON_WIDENING=true", review); err == nil {
		t.Error("fail-on-widening passes a widening")
	}
	if log := w.must("env", "TOKEN=reads", post); !strings.Contains(log, "Cannot comment") {
		t.Errorf("a token that cannot write gave\n%s", log)
	}
	if _, own := push(map[string]string{"README.md": "more"}); len(own) != 1 || !strings.Contains(own[0], "No change") {
		t.Errorf("the comment was not brought up to date: %q", own)
	}

	testkit.Write(t, w.dir, map[string]string{"svc/umwelt.outline.yml": "old"})
	w.commit()
	for _, world := range []string{"", "svc/umwelt.world.yml"} {
		if log, err := w.run("env", "WORLD="+world, review); err == nil || !strings.Contains(log, "An outline is stale") {
			t.Errorf("a stale outline gave %v\n%s", err, log)
		}
	}
}
